from distsearch.distributed.forecast import seconds_left
from distsearch.records.saved_walk import Outlook


def test_there_is_no_time_left_while_only_the_easy_sentences_have_finished():
    assert seconds_left(12, 20, 188, [Outlook(300, None)] * 20, 7_000, 1_000) is None
    assert seconds_left(40, 20, 160, [Outlook(300, None)] * 20, 20_000, 1_000) is None


def test_the_sentences_to_come_cost_the_mean_of_the_finished_and_the_hard_ones():
    hard = [Outlook(spent=2_000, expected=92_000)] * 10
    assert seconds_left(30, 10, 170, hard, 100_000, 1_000) == 900 + 160 * 25


def test_the_last_hard_sentences_are_judged_by_their_states():
    hard = [Outlook(spent=5_000, expected=45_000), Outlook(spent=2_000, expected=7_000)]
    assert seconds_left(1, 2, 2, hard, 7_100, 1_000) == 45
    assert seconds_left(0, 1, 1, [Outlook(spent=50_000, expected=45_000)], 50_000, 1_000) > 0
