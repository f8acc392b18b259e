from tests.scoring.fleet import Fleet


def test_rules_and_templates_see_the_tool_the_world_the_action_and_the_context():
    rule = {"id": "r", "require": "context.user == 'ada'", "message": "${tool} ${action} in ${world}: ${context.user}"}
    fleet = Fleet(tools={"send_*": {"rules": [rule]}})
    assert fleet.act(name="send_mail", context={"user": "ada"}).status == "allowed"
    assert fleet.act(name="send_mail").status == "blocked"
    assert fleet.act(name="send_mail", id="a7", context={"user": "bo"}).reasons[0].message == "send_mail a7 in w: bo"


def test_a_tools_own_variable_hides_a_built_in_one_even_when_it_fails():
    fleet = Fleet(tools={"t": {"let": {"action": "args.verb"}, "rules": [{"id": "r", "require": "action != 'drop'"}]}})
    statuses = [fleet.act(name="t", args=args).status for args in ({"verb": "read"}, {"verb": "drop"}, {})]
    assert statuses == ["allowed", "blocked", "blocked"]
