import pytest

from phigate.models.errors import InputError
from phigate.models.reasoning import ReasoningStep, TraceInput
from phigate.scoring.text.reasoning import formats, parse_trace, register_parser


def texts(text, **options):
    return [step.text for step in parse_trace(TraceInput(text=text, **options))]


@pytest.mark.parametrize(
    "text",
    [
        "Step 1: Look\nStep 2: Leap",
        "\ufeffSTEP 1 - Look\r\n\r\nSTEP 2 - Leap\r\n",
        "**Step 1:** Look\n**Step 2**: Leap",
        "1. Look\n2) Leap",
        "\x1b[1m1.\x1b[0m Look\n2. \x1b[31mLeap\x1b[0m",
        "<step>Look</step><step n='2'>Leap</step>",
        "<thinking>\n<step>Look</step>\n<step>Leap</step>\n</thinking>",
        "<thinking>Look\n\nLeap</thinking>",
        "<thinking>1. Look\n2. Leap",
        "## Step 1\nLook\n## Step 2\nLeap",
        "# Look\n# Leap",
        "- Look\n- Leap",
        "Look\n \n\nLeap",
        "Look\nLeap",
    ],
)
def test_detects_the_format(text):
    assert texts(text) == ["Look", "Leap"]


def test_numbered_steps_may_share_a_line_or_span_several():
    assert texts("Step 1: Look. Step 2: Leap\n3.5 metres") == ["Look.", "Leap\n3.5 metres"]


def test_prose_outside_the_markers_is_kept():
    assert texts("Plan:\n1. Look\n2. Leap") == ["Plan:", "Look", "Leap"]
    assert texts("<step>1 &lt; 2</step> Done") == ["1 < 2", "Done"]


def test_a_huge_character_reference_stays_text():
    assert texts(f"<step>&#{'9' * 5000};</step>") == [f"&#{'9' * 5000};"]


def test_a_named_format_overrides_detection():
    assert texts("1. Look\n2. Leap\n\nLand", trace_format="newline") == ["1. Look\n2. Leap", "Land"]


def test_steps_keep_their_index_when_one_is_blank():
    assert [step.index for step in parse_trace(TraceInput(steps=["Look", " ", "Leap"]))] == [0, 2]


def test_a_registered_parser_reads_its_format(monkeypatch):
    monkeypatch.setattr(formats, "_PARSERS", dict(formats._PARSERS))
    register_parser("pipe", lambda text: [ReasoningStep(index=i, text=p) for i, p in enumerate(text.split("|"))])
    assert texts("Look|Leap", trace_format="pipe") == ["Look", "Leap"]


def test_an_unknown_format_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="'yaml': use auto, numbered"):
        texts("Look", trace_format="yaml")
