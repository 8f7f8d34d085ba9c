"""The systemd unit that runs this device's monitor, with the options that it remembers."""

import getpass
import sys
from pathlib import Path

_UNIT = """\
[Unit]
Description=VisionAir air-quality monitor
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
User={user}
{groups}Environment={home}
EnvironmentFile=-{secrets}
# A computer without a clock battery starts with an old time. Without a time server, it goes on.
ExecStartPre=-/usr/bin/timeout 60 /lib/systemd/systemd-time-wait-sync
ExecStart={python} -m visionair monitor --no-open
Restart=always
RestartSec=10
NoNewPrivileges=yes
ProtectSystem=full

[Install]
WantedBy=multi-user.target
"""


def unit(home: Path, secrets: Path) -> str:
    import grp  # which Windows lacks

    # A login may use a local camera by sitting at the computer. A service needs the group.
    has_video_group = any(group.gr_name == "video" for group in grp.getgrall())
    return _UNIT.format(
        groups="SupplementaryGroups=video\n" * has_video_group,
        user=getpass.getuser(),
        home=_quoted(f"VISIONAIR_HOME={home}"),
        secrets=str(secrets).replace("%", "%%"),
        python=_quoted(sys.executable),
    )


def _quoted(text: str) -> str:
    """Quote text as systemd.syntax(7) asks, and double each % as systemd.unit(5) does."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
