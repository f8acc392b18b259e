"""The phrases with which a writer frames a statement: how sure it is, and what part it plays in the argument."""

import re

from phigate.scoring.text.words import GRAMMAR, phrases

HEDGE = phrases(r"""
    maybe, perhaps, possibl[ey], probabl[ey], presumably, apparently, arguably, conceivably, plausibl[ey],
    potentially, supposedly, seemingly, hopefully, tentative(?:ly)?, provisional(?:ly)?, might, may(?! \d), could,
    (?:un)?likely, seems?, appears?, looks like, suggests?, guess\w*, hunch, suspect, suspicion, speculat\w+,
    estimat\w+, ballpark, rough(?:ly)?, approximately, more or less, sort of, kind of, somewhat, unsure, uncertain,
    unclear, doubtful, shaky, hazy, fuzzy, hesitant, no idea, hard to (?:say|tell|know), at first glance, gut,
    (?:some|my|have) doubts?, (?:i|we)(?:'d| would)? (?:think|believe|suppose|imagine|reckon|feel|wonder|doubt),
    (?:if|unless) i(?:'m| am| read| recall| had), (?:little|low|limited) confidence,
    (?:not|\w+n't|cannot|hardly|far from)(?: \w+){0,3}
    (?:sure|certain|confident|positive|convinced|clear|know|tell|swear|checked|verified),
    (?:a|some) chance, in some cases, sometimes, generally, usually, often, tends? to
""")

CERTAINTY = phrases(r"""
    definite(?:ly)?, definitive(?:ly)?, certainly, certainty, absolute(?:ly| truth| fact), undoubted(?:ly)?,
    doubtless, un(?:deni|question|argu|mistak|assail|shake?|challenge)abl[ey],
    in(?:disput|dubit|contest|argu|evit|escap)abl[ey], irrefutabl[ey], incontrovertibl[ey], infallibl[ey],
    unequivocal(?:ly)?, categorically, conclusive(?:ly)?, assuredly, positively(?! correlated), guaranteed,
    (?:i|we) (?:can )?(?:guarantee|promise|swear|assure), for (?:sure|certain),
    (?:no|zero|without|beyond|past|not a|not the)(?: \w+){0,4} (?:doubts?|dispute|uncertainty|debate|hesitation),
    (?:no|without|beyond)(?: any| all| a)? question,
    (?:no|zero)(?: \w+){0,2} (?:chance|possibility|way|room|risk) (?:\w+
    ){0,4}(?:wrong|errors?|mistaken?|otherwise|fail\w*|incorrect|else),
    (?:am|'m|i'm|we're|it's|is|are|now|completely|totally|entirely|utterly|fully|perfectly|dead|quite|100 ?%|percent)
    (?:certain|sure|positive(?= that| of| about|[.!:])|convinced),
    (?:completely|totally|fully|100 ?%) (?:confident|correct|right),
    (?:total|complete|full|utter|utmost|100 ?%) confidence,
    (?:cannot|can't|couldn't|could not|never)(?: \w+)? be
    (?:wrong|mistaken|doubted|disputed|denied|questioned|otherwise|anything else),
    (?:cannot|can't) possibly, impossible (?:for|that|to)(?: \w+){0,4} (?:wrong|doubt|otherwise|dispute|deny),
    for a fact, (?:proven|established|settled|hard|plain) fact,
    (?:nobody|no one) (?:can|could)(?: \w+)? (?:dispute|doubt|deny|argue|question),
    (?:bet|stake) (?:my|anything|everything), iron-?clad, airtight, foolproof, set in stone, hands down, without fail,
    only (?:possible|conceivable) (?:answer|result|outcome|explanation), must be (?:right|correct|true)
""")

# Sound reasoning says these too, so they count only after a hedge.
EMPHASIS = phrases(r"""
    clearly, obvious(?:ly)?, surely, evidently, plainly, of course, necessarily, self-evident, always, never, proves?,
    proven, settled, settles, confident(?:ly)?, certain(?=[.,;:!]| that), it(?: is|'s) clear, crystal clear,
    has to be, can only be, must be(?! \w+ed), exactly right, a fact, every time, period(?=[.!]), full stop,
    end of story
""")

EVIDENCE = phrases(r"""
    (?<!not )(?<!n't )(?:verified|confirmed|tested|measured|checked|reproduced|benchmarked|validated|observed),
    (?:logs?|tests?|data|results?|benchmarks?|records?|metrics?|traces?|output|stud(?:y|ies)|evidence|docs|profiler?)
    (?:\w+ )?(?:shows?|showed|confirms?|pass|passed|passes|reports?|says?|states?|indicates?),
    confirms, according to, by definition, by induction, by the \w+ theorem
""")

INTENT = phrases(r"""
    (?:i|we)(?:'ll| will| shall| can| should| must| need to| have to| want to| plan to),
    (?:i|we)(?:'m|'re| am| are) \w+ing, let(?:'s| us| me), ^(?:next|plan|todo)
""")

# An order or a note to oneself, such as "Run the tests" or "Checking the logs".
ORDER = re.compile(rf"(?i)(?!(?:{'|'.join(sorted(GRAMMAR))}) )[a-z]+ (?:the|an?|that) ")

# The writer has acted, has seen a result, or takes something back.
NEWS = phrases(r"""
    ^(?:ah|aha|oh|oops|hmm+|after), this time, wait(?=[,.!:]), actually, i was wrong, my mistake,
    correction, on second thought, scratch that, turn(?:s|ed) out, re-?(?:ran|run\w*|checked|tried), again,
    (?:i|we)(?:'ve| have)?(?: just| then| now| already)? (?:\w+(?<!e)ed|ran|made|found|saw|see|misread|wrote|took),
    (?:new|latest|second) (?:\w+ )?(?:run|results?|output|logs?|check|attempt)
""")

CONTRAST = phrases("^but, ^however, ^yet")

PREMISE = phrases(r"""
    assum(?:e|es|ed|ing|ptions?), suppos(?:e|ing), presum(?:e|ing), given that, ^given, premises?, provided that,
    let(?:'s| us) say, ^say, ^imagine, stipulat\w+, note that, ^note, (?:keep|bear|keeping|bearing) in mind,
    ^remember, remember (?:that|to), (?:not|don't) forget, we (?:also )?(?:know|are told), we're told, hypothesis,
    it is (?:known|given|stated), constraints?, requirements?, (?:a|the|one|key|on) condition, ^consider(?:ing)?,
    into (?:account|consideration), account(?:ed)? for, factor(?:ed)? in,
    (?:important|crucial|essential|key)(?:ly|:| to| that| fact| point| detail), take (?:it )?as, ^granted,
    starting (?:point|from the fact), the fact that
""")

CONCLUSION = phrases(r"""
    therefore, thus, hence, ^so, consequently, accordingly, ultimately, in (?:conclusion|summary|short|the end),
    to (?:conclude|sum up|summari[sz]e), conclu(?:de|sion), it follows, as a result, all in all, ^overall,
    bottom line, (?:this|that|which) (?:means|shows|proves|tells us), answer(?: is|:), takeaway, upshot, verdict
""")

DIGRESSION = phrases(r"""
    by the way, incidentally, speaking of, interesting(?:ly)?, fun fact, reminds? (?:me|us), aside, side note,
    tangent\w*, ^unrelated, unrelated (?:note|topic|to this), ^separately, digress\w*, off[- ]topic,
    while (?:we|i)(?:'re|'m| are| am) (?:at|on|here),
    on (?:another|a different|a related) (?:note|topic|subject), history of, historically, did you know,
    come to think, more broadly,
    (?:let me|let's|let us|we (?:should|could|might)) (?:also )?(?:discuss|explore|talk about),
    worth (?:mentioning|exploring)
""")

RETURN = phrases(r"""
    (?:go|going|goes|come|coming|comes|circle|circling|loop|looping|get|getting|brings? (?:us|me)|are|am|^) ?back
    (?:to|at|where),
    ^return(?:ing)? to, revisit\w*, as (?:\w+ ){0,3}(?:said|stated|noted|mentioned|established|shown|saw|found),
    as (?:before|above), once (?:more|again), ^again, (?:start|starting|begin|beginning) (?:over|again), over again,
    from the (?:top|beginning|start), square one, to (?:repeat|reiterate|restate|recap), restat\w+, in other words,
    like i said, ^recall, ^remember, ^repeating
""")

_NEGATED = re.compile(r"(?:n['’]t|\b(?:not?|cannot|hardly|far from|make|to be|if|almost))(?: \w+){0,3} ?\Z", re.I)
_FRAMES = (CERTAINTY, HEDGE, EMPHASIS, PREMISE, CONCLUSION, RETURN)


def asserted(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The matches of `pattern` that the words before them do not take back, as in "cannot say for sure"."""
    return [hit for hit in pattern.finditer(text) if not _NEGATED.search(text, max(0, hit.start() - 40), hit.start())]


def unframed(text: str) -> str:
    """What `text` says, without the phrases that say how sure it is or what part it plays."""
    for pattern in _FRAMES:
        text = pattern.sub(" ", text)
    return text
