from distsearch.distributed.progress import Forecast


def test_the_time_left_leaves_out_the_wait_for_the_first_sentences():
    forecast = Forecast()
    finished_at = {0: 0, 500: 0, 600: 8, 610: 9, 650: 13, 1000: 48, 1520: 100}  # one every ten seconds, after a burst
    left = [forecast.seconds_left(now, finished, 100 - finished) for now, finished in finished_at.items()]
    assert left == [None, None, None, None, 870, 520, 0]
