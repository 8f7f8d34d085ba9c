from visionair.cli.monitor.live import _local_sources
from visionair_client.monitor.settings import MonitorSettings


def test_a_file_that_was_just_named_says_how_it_was_read(tmp_path, capsys):
    rows = "".join(f"2025-03-01T{hour}:00Z,45.5,9.2,{hour}\n" for hour in (10, 11, 12))
    (path := tmp_path / "station.csv").write_text(f"time,lat,lon,pm25\n{rows}")
    settings = MonitorSettings(source="0", lat=45.5, lon=9.2, readings=[path])

    _local_sources(settings, {"readings": [path]})

    said = capsys.readouterr().err
    assert "pm25 from 'pm25'" in said
    assert "mark the start" in said
