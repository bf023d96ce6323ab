from distsearch.distributed.forecast import Forecast
from distsearch.records.frontier import Outlook


def test_the_time_left_leaves_out_the_wait_for_the_first_sentences():
    forecast = Forecast()
    finished_at = {0: 0, 500: 0, 600: 8, 610: 9, 650: 13, 1000: 48, 1520: 100}  # one every ten seconds, after a burst
    left = [forecast.seconds_left(now, finished, 100 - finished) for now, finished in finished_at.items()]
    assert left == [None, None, None, None, 870, 520, 0]


def test_the_last_hard_sentences_are_judged_by_their_states_and_not_by_the_pace():
    forecast = Forecast()
    forecast.seconds_left(0, 1, 99)
    hard = [Outlook(spent=5_000, expected=45_000), Outlook(spent=2_000, expected=7_000), Outlook(50, None)]
    assert forecast.seconds_left(96, 97, 3) == 3
    assert forecast.seconds_left(96, 97, 3, hard, states_per_second=1_000) == 45 + 1
    assert forecast.seconds_left(96, 97, 1, [Outlook(spent=50_000, expected=45_000)], 1_000) > 0
