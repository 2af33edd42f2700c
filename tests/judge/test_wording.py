import pytest

from twogate.judge.causes.moves import Move
from twogate.judge.causes.wording import described
from twogate.model.report import Anomaly
from twogate.model.series import Metric

WHOLE, PAY, CART = 'errors{job="web"}', *(f'route_errors{{route="/{r}"}}' for r in ("pay", "cart"))


def moved(subject, component, metric, usual, edge, level, requests=None):
    numbers = {"median": usual, "low": 0, "high": edge, "value": level}
    return Move(Anomaly(subject, component=component, metric=metric, **numbers), requests)


def failing(subject, level, requests):
    metric = Metric(subject.partition("{")[0], kind="errors", unit="ratio", worse="high")
    return moved(subject, "web", metric, 0.001, 0.002, level, requests)


@pytest.mark.parametrize(
    ("routes", "said"),
    [
        ([(PAY, 0.07, 50), (CART, 0.05, 50)], "6% of requests fail on 2 of 2 routes"),
        ([(PAY, 0.6, 10)], "60% of requests fail on /pay (1 of 2 routes)"),
        ([(PAY, 0.1, 10)], "6% of requests fail"),
    ],
)
def test_errors_in_all_and_by_route_are_one_clause(routes, said):
    moves = [failing(WHOLE, 0.06, 100), *(failing(*route) for route in routes)]
    assert described(moves, [WHOLE, PAY, CART]) == [f"{said}, usually 0.1%"]


def test_a_lone_series_is_named_by_the_label_that_tells_it_from_its_siblings():
    mail, sms = (f'lag{{job="broker",queue="{name}"}}' for name in ("mail", "sms"))
    move = moved(mail, "broker", Metric("lag"), 5, 8, 900)
    assert described([move], [mail, sms]) == ["lag rose to 900 on mail, usually 5"]


def test_a_unit_is_not_said_twice():
    move = moved("web/latency_ms", "web", Metric("web/latency_ms", unit="ms"), 50, 80, 900)
    assert described([move]) == ["latency rose to 900 ms, usually 50 ms"]
