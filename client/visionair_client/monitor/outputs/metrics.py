"""The report in Prometheus's text format. A value that is unknown has no sample."""

from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from visionair_client.health.state import CameraState
from visionair_client.monitor.freshness import Status
from visionair_client.monitor.report import Report


def metrics_text(report: Report) -> bytes:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"visionair_{name}", meaning, labels, registry=registry)

    pm25 = gauge("pm25_ug_m3", "PM2.5, and the ends of its 90% interval.", "period", "bound")
    index = gauge("aqi", "The PM2.5 index, on the monitor's scale.", "period")
    at_least = gauge("at_least", "1 if haze hid the scenery, and there is no upper end.", "period")
    periods = {"now": report, "hour": report.hour, "nowcast": report.nowcast, "today": report.today}
    for period, air in periods.items():
        if air is None:
            continue
        for bound, value in (("estimate", air.pm25), ("low", air.low), ("high", air.high)):
            if value is not None:
                pm25.labels(period, bound).set(value)
        if air.low is not None:
            at_least.labels(period).set(air.at_least)
        if air.aqi is not None:
            index.labels(period).set(air.aqi)
    status = gauge("status", "1 for the monitor's status.", "status")
    for name in get_args(Status):
        status.labels(name).set(name == report.status)
    health = gauge("camera_health", "1 for the camera's state.", "state")
    for state in CameraState:
        health.labels(state.value).set(state.value == report.health)
    gauge("episode", "1 during an episode.").set(report.episode)
    gauge("updated_timestamp_seconds", "Of this report.").set(report.updated_at.timestamp())
    if sight := report.sight:
        limit = gauge("detection_limit_ug_m3", "The least PM2.5 that the view shows.", "grade")
        limit.labels(sight.grade).set(sight.detection_limit_pm25)
    if last := report.last:
        gauge("seen_timestamp_seconds", "When the air was last seen.").set(last.time.timestamp())
    if reading := report.reading:
        measured = gauge("reading_pm25_ug_m3", "The latest reading.", "kind")
        measured.labels(reading.kind).set(reading.pm25)
    return generate_latest(registry)
