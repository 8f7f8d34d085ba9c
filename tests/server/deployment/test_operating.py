"""What an operator gives a server: options, readings, a validation table."""

import json
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from typer.testing import CliRunner

from visionair.cli import app
from visionair_data.bulletin.bulletin import Bulletin
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.spec import CURRENT, MEMBERS
from visionair_server.bulletin.bulletin_publisher import BulletinInputs, BulletinPublisher
from visionair_server.deployment.fleet import Node
from visionair_server.deployment.folder import ServerFolder
from visionair_server.deployment.schedule import Schedule, Timetable
from visionair_server.deployment.validation import Validation
from visionair_server.rounds.exchange import RoundFailedError
from visionair_server.rounds.run_store import RoundRecord
from visionair_server.rounds.settings import Settings
from visionair_sim.engines.grid import FIRST_NODE


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--per-round", "2"], "3 or more"),
        (["--robust", "--epsilon", "8"], "needs single updates"),
        (["--epsilon", "nan"], "choose --epsilon"),
        (["--host", "https://air.example.org"], "without a port"),
        (["--host", "0.0.0.0"], "by which devices reach"),
        (["--model", "missing.safetensors"], "no such model"),
    ],
)
def test_init_refuses_and_leaves_nothing(tmp_path, options, cause):
    command = ["server", "init", "--dir", str(tmp_path / "server"), *options]
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(app, command, catch_exceptions=False)
    assert not list(tmp_path.iterdir())


def test_init_is_private_by_default_and_never_overwrites(tmp_path):
    command = ["server", "init", "--dir", str(tmp_path)]
    assert CliRunner().invoke(app, [*command, "--strategy", "median"]).exit_code == 2
    assert CliRunner().invoke(app, command).exit_code == 0
    key = (tmp_path / "server.key").read_bytes()
    assert "already holds files" in str(CliRunner().invoke(app, command).exception)
    assert (tmp_path / "server.key").read_bytes() == key
    with ServerFolder(tmp_path) as server:
        assert (server.settings.secure, server.settings.noisy) == (True, True)
        assert server.checkpoint().id == Checkpoint.load().id
        token = server.invite("Roof")[1].rpartition("/")[2]
        with pytest.raises(InputError, match="has been given out"):
            server.invite("roof ")
    assert token.encode() not in (tmp_path / "roster.sqlite").read_bytes()


@pytest.fixture
def features(planted):
    rows = planted(200, seed=9)
    table = pd.DataFrame(
        rows.inputs * CURRENT.inputs.scales + CURRENT.inputs.centres, columns=CURRENT.inputs.names
    ).round(4)
    return table.assign(pm25=rows.pm25.round(2), refused="")


def test_a_validation_table_reads_the_same_from_a_european_spreadsheet(features, tmp_path):
    features.to_csv(tmp_path / "plain.csv", index=False)
    others = [features.head(3).assign(refused="night"), features.head(3).assign(pm25=np.nan)]
    others.append(
        pd.DataFrame(
            {CURRENT.inputs.names[0]: [features[CURRENT.inputs.names[0]].sum()], "pm25": 900}
        )
    )
    saved = pd.concat([features, *others]).rename(columns=str.upper)
    (tmp_path / "saved.csv").write_text("Our table\n\n" + saved.to_csv(sep=";", decimal=","))
    plain, saved = (Validation.read(tmp_path / name) for name in ("plain.csv", "saved.csv"))
    np.testing.assert_array_equal(*(CURRENT.inputs.scaled(one.photos) for one in (saved, plain)))
    np.testing.assert_array_equal(saved.pm25, plain.pm25)
    features.head(5).to_csv(tmp_path / "few.csv")
    with pytest.raises(InputError, match="too few"):
        Validation.read(tmp_path / "few.csv")


def test_small_steps_down_cannot_add_up(features, planted_model, tmp_path):
    features.to_csv(tmp_path / "table.csv")
    validation, settings = Validation.read(tmp_path / "table.csv"), Settings(secure=True)

    def biased(by):
        weights = planted_model.weights.copy()
        planted_model.spec.split(weights)["direct_bias"][:MEMBERS, 0, 0] += by
        return replace(planted_model, weights=weights)

    best = validation.log_error(planted_model)

    def bias_that_costs(share):
        return brentq(lambda by: validation.log_error(biased(by)) / best - share, 0, 0.5, xtol=1e-3)

    # The second step is under 10%, but the two together are over it.
    slight, worse = bias_that_costs(1.07), bias_that_costs(1.13)
    with ServerFolder.create(tmp_path / "s", "localhost", 1, settings, planted_model) as server:
        schedule = Schedule(server, None, Timetable(0, 60), validation, print)
        assert not schedule.vetted(biased(slight)).provenance.synthetic
        kept = replace(biased(slight), provenance=Provenance(round=1))
        server.store.append(
            replace(server.store.latest(), round=1, checkpoint=kept), RoundRecord(1)
        )
        assert validation.log_error(biased(worse)) / validation.log_error(kept) < 1.1
        with pytest.raises(RoundFailedError, match="worse on the validation table"):
            schedule.vetted(biased(worse))


@pytest.mark.parametrize(("answer", "wait_s"), [(2, 300), (3, 86_400)])
def test_a_round_that_broke_off_is_tried_again_soon(federation, phones, tmp_path, answer, wait_s):
    class Once(Schedule):
        def wait_for_round(self, grid, store):
            return None if store.last_record() else grid.get_node_ids()

    def delay_s(device, message):
        return None if device >= answer and "query" in message.content else 0

    nodes = {id_: Node(bytes([id_]), id_) for id_ in range(FIRST_NODE, FIRST_NODE + 3)}
    fleet = SimpleNamespace(by_id=nodes, online=nodes.values)

    settings = Settings(secure=True)
    with ServerFolder.create(tmp_path / "s", "localhost", 1, settings, Checkpoint.load()) as server:
        schedule = Once(server, fleet, Timetable(86_400, 60), None, print)
        record = federation(phones(3), schedule, delay_s=delay_s, store=server.store).record
        assert f"{answer} of 3 devices" in record.in_words()
        assert schedule._due(record) - record.finished_at == pytest.approx(wait_s, abs=100)
        for number in (2, 3, 4):
            server.store.append(
                server.store.latest(), record := replace(record, number=number, held_back="again")
            )
        assert schedule._due(record) - record.finished_at == pytest.approx(86_400, abs=100)


def test_the_bulletin_holds_recent_measurements_and_outlives_a_broken_file(tmp_path):
    now = pd.Timestamp.now(UTC).floor("h")
    hours = {"old": -200, "kept": -100, "filled": -2, "newest": -1, "forecast": 5}
    rows = [
        f"{name},45,9,{(now + timedelta(hours=h)).isoformat()},20,{name == 'filled'}"
        for name, h in hours.items()
    ]
    (path := tmp_path / "readings.csv").write_text(
        "\n".join(["station,lat,lon,time,pm25,filled", *rows])
    )
    said = []
    publisher = BulletinPublisher(BulletinInputs((path,)), said.append, tmp_path)
    assert set(Bulletin.from_bytes(publisher.content).readings["station"]) == {"kept", "newest"}
    before = publisher.content
    path.write_text("half a down")
    publisher.refresh()
    assert publisher.content == before
    assert "keeps its earlier readings" in said[-1]


def test_the_bulletin_fetches_readings_and_weather_on_request(monkeypatch, tmp_path):
    hours = pd.date_range(end=datetime.now(UTC) + timedelta(days=3), periods=500, freq="h")
    hours = hours.floor("h")
    document = {
        "latitude": 45.5,
        "longitude": 9.2,
        "utc_offset_seconds": 0,
        "timezone": "GMT",
        "hourly_units": {"time": "iso8601", "temperature_2m": "°C"},
        "hourly": {
            "time": [*hours.strftime("%Y-%m-%dT%H:%M")],
            "temperature_2m": hours.hour.tolist(),
        },
    }

    pm25, start = {"id": 2, "name": "pm25", "units": "µg/m³"}, hours[-3 * 24 - 5]
    station = {"id": 1, "name": "Centre", "isMobile": False, "isMonitor": True}
    station |= {"coordinates": {"latitude": 45.5, "longitude": 9.2}}
    station |= {"sensors": [{"id": 1, "parameter": pm25}]}
    station |= {"datetimeFirst": {"utc": "2016-01-01T00:00:00Z"}}
    station |= {"datetimeLast": {"utc": hours[-1].isoformat()}}
    period = {"datetimeFrom": start, "datetimeTo": start + timedelta(hours=1)}
    reading = {"value": 31, "parameter": pm25, "coordinates": None}
    reading["period"] = {name: {"utc": time.isoformat()} for name, time in period.items()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            results = [reading if "/hours" in self.path else station]
            answer = {"meta": {}, "results": results} if "/v3" in self.path else document
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as service:
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("FORECAST", "ARCHIVE"):
            url = f"http://127.0.0.1:{service.server_port}/"
            monkeypatch.setenv(f"VISIONAIR_OPEN_METEO_{name}_URL", url)
        monkeypatch.setenv("VISIONAIR_OPENAQ_URL", f"{url}v3")
        sources = BulletinInputs(days=2, centre=(45.52, 9.2), weather=True, openaq_key="key")
        publisher = BulletinPublisher(sources, print, tmp_path)
        publisher.refresh()
        service.shutdown()
    table = Bulletin.from_bytes(publisher.content).readings
    assert table.dropna(subset="pm25")[["station", "time", "pm25"]].to_numpy().tolist() == [
        ["Centre", start, 31]
    ]
    assert f"the newest of {start:%Y-%m-%d %H:%M} UTC, and weather" in publisher.summary
    table = table[table["station"] == "Open-Meteo"]
    assert len(table) == 48
    assert (table["temperature_c"] == table["time"].dt.hour).all()
