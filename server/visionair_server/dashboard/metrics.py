"""Prometheus metrics, read from the stores at each scrape."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import PROCESS_COLLECTOR
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from visionair_server.dashboard.federation import WatchedServer
from visionair_server.dashboard.run_follower import Runs


class DashboardMetrics(Collector):
    def __init__(self, runs: Runs, server: WatchedServer | None) -> None:
        self._runs, self._server = runs, server

    def collect(self) -> Iterator[Metric]:
        yield from PROCESS_COLLECTOR.collect()
        yield from self._of_runs()
        yield from self._of_server()

    def _of_runs(self) -> Iterator[Metric]:
        def counter(name: str, text: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"visionair_{name}", text, labels=["run", *labels])

        def gauge(name: str, text: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"visionair_{name}", text, labels=["run"])

        rounds = counter("rounds", "Finished rounds.", "outcome")
        replies = counter("replies", "Devices asked, by what came of it.", "outcome", "reason")
        traffic = counter("round_bytes", "Bytes of the rounds' messages.", "direction")
        seconds = counter("round_seconds", "Time spent in rounds.")
        rmse = gauge("rmse_ug_per_m3", "Held-out error of the checkpoint in use.")
        coverage = gauge("interval_coverage_ratio", "Final share of labels within their interval.")
        for run in self._runs.all():
            if not (records := run.records()):
                continue
            name, summary = run.name, run.summary()
            held_back = sum(record.held_back is not None for record in records)
            rounds.add_metric([name, "published"], sum(one.has_published for one in records))
            rounds.add_metric([name, "held_back"], held_back)
            outcomes = Counter({("answered", ""): sum(record.answered for record in records)})
            for record in records:
                for outcome, reasons in ("dropped", record.dropped), ("rejected", record.rejected):
                    for reason, count in reasons.items():
                        outcomes[outcome, reason] += count
            for labels, count in outcomes.items():
                replies.add_metric([name, *labels], count)
            traffic.add_metric([name, "sent"], sum(record.bytes_sent for record in records))
            traffic.add_metric([name, "received"], sum(record.bytes_received for record in records))
            seconds.add_metric([name], sum(record.seconds for record in records))
            if summary.rmse is not None:
                rmse.add_metric([name], summary.rmse)
            if summary.final and summary.final.coverage is not None:
                coverage.add_metric([name], summary.final.coverage)
        yield from (rounds, replies, traffic, seconds, rmse, coverage)

    def _of_server(self) -> Iterator[Metric]:
        if not (self._server and self._server.exists()):
            return
        status = self._server.state().status
        for name, text, value in (
            ("server_running", "1 while `server run` is answering.", status.running),
            ("devices_enrolled", "Devices that may connect.", status.enrolled),
            ("devices_online", "Devices that are connected.", status.online),
            ("devices_ready", "Devices online, and ready for a round.", status.ready),
            ("published_round", "The round whose checkpoint devices use.", status.published_round),
            ("next_round_timestamp_seconds", "When a round is next due.", status.next_round_at),
            ("epsilon_spent", "Privacy spent so far.", status.epsilon_spent),
            ("epsilon_budget", "Privacy that may be spent.", status.epsilon_budget),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"visionair_{name}", text, float(value))
