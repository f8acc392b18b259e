"""python -m benchmarks.faults.summary RESULT.json...: the figures of several fault runs together."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median


def summarise(results):
    counts, by_kind = Counter(), defaultdict(list)
    for result in results:
        counts.update({**result["counts"], "faults": len(result["faults"])})
        for fault in result["faults"]:
            by_kind[fault["kind"]].append(fault)
    lines = [f"{name.replace('_', ' '):26}{count:>9,}" for name, count in counts.items()]
    lines.append(f"{'fleet limit spent, least':26}{min(result['fleet_limit_spent'] for result in results):>9.0%}")
    lines += ["", f"{'stall, in seconds':18}{'faults':>8}{'median':>8}{'longest':>9}   after the move: median, longest"]
    for kind, faults in sorted(by_kind.items()):
        stalls = [fault["stall"] for fault in faults]
        after = [fault["stall_after_move"] for fault in faults if fault["stall_after_move"] is not None]
        moves = f"{median(after):>25.1f}{max(after):>9.1f}" if after else ""
        lines.append(f"{kind:18}{len(faults):>8}{median(stalls):>8.1f}{max(stalls):>9.1f}{moves}")
    loads = [fault["load"] for faults in by_kind.values() for fault in faults]
    return "\n".join([*lines, "", f"load average: median {median(loads):.1f}, highest {max(loads):.1f}"])


if __name__ == "__main__":
    print(summarise([json.loads(Path(name).read_text()) for name in sys.argv[1:]]))
