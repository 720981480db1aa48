import pytest

from featurecache.planning.sizing import Budget, Need, automatic, divide


@pytest.mark.parametrize(
    ("cache", "rows"),
    [(7, 7), (0, 0), (10**9, 10**6), ("29%", 290_000), ("0.5 %", 5000), ("4KiB", 40), ("1.5MB", 15_000)],
)
def test_sizes(cache, rows):
    assert divide(Budget.parse(cache), [Need(10**6, 100, 50)]) == [rows]


@pytest.mark.parametrize("cache", [-1, 0.2, True, "20", "-5%", "4 gigs", ""])
def test_bad_sizes_say_what_works(cache):
    with pytest.raises(ValueError, match="'20%' or '4GiB'"):
        Budget.parse(cache)


def test_types_share_one_budget():
    needs = [Need(10, 100, 999), Need(10**6, 10, 299), Need(10**6, 20, 99), Need(5, 0, 1)]
    assert divide(Budget.parse("6000B"), needs) == [10, 300, 100, 5]


def test_automatic_leaves_the_model_room():
    assert automatic(1000, [Need(10**6, 1, 10)]).amount == 500
    assert automatic(1000, [Need(10**6, 1, 50)]).amount == 200
    assert automatic(1000, [Need(10**6, 1, 500)]).amount == 0
