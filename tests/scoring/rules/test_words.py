import pytest

from phigate.scoring.rules.words import fields, folded, phrase, spaced


def stands_in(value, text):
    wanted = phrase(folded(value))
    return wanted is not None and wanted in spaced(folded(text))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("bob@example.com", "Write to Bob@Example.com."),
        ("bob@example.com", "Bob <bob@example.com>, please"),
        ("Bob", "settle Bob's bill"),
        ("Bob", "Alice,Bob"),
        ("Bob", "hm...Bob"),
        ("Ann  Lee", "pay ann\nlee"),
        ("José", "pay JOSE\u0301"),
        ("STRASSE 5", "Straße 5"),
        ("abc", "ａｂｃ"),
        (100.0, "send $100, today"),
        (19.99, "it is 19.99."),
        ("#W123", "order #W123?"),
        ("张三", "请付款给张三。"),
        ("ACME", "请付款给ACME公司"),
        ("/tmp/out.txt", "save it as /tmp/out.txt"),
        ("राम", "राम को भेजो"),
    ],
)
def test_a_value_stands_in_a_text_as_whole_words(value, text):
    assert stands_in(value, text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("Bob", "pay Bobby"),
        ("bob@example.com", "notbob@example.com"),
        ("bob@example.com", "jim.bob@example.com"),
        ("bob@example.co", "bob@example.co.uk"),
        ("example.com", "bob@example.com"),
        ("ACC-1", "ACC-1-2 and ACC-12"),
        ("Brien", "O'Brien"),
        (100, "1,100 or 100.50 or 1000"),
        ("/etc", "/etc/hosts"),
        ("Jose", "José"),
        ("रा", "राम"),
        ("a+b", "a b"),
        ("", "anything"),
        (".", "Done ."),
    ],
)
def test_a_piece_of_a_word_does_not(value, text):
    assert not stands_in(value, text)


def test_the_fields_of_a_result_are_its_values_and_not_its_keys():
    assert list(fields({"People": [{"name": "Bob", "id": 7.0, "note": None, "bio": ""}]})) == ["bob", "7"]
