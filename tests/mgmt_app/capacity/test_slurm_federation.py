import os

from mgmt_app.capacity.slurm import Slurm

# As sinfo answers under FederationParameters=fed_display
SINFO = """#!/bin/sh
echo 'ours01|ours01|8|1|8000|0|idle|none|'
case " $* " in *" --local "*) ;; *) echo 'theirs01|theirs01|8|1|8000|0|idle|none|' ;; esac
"""


def test_another_cluster_s_nodes_are_not_taken_for_ours(tmp_path, monkeypatch):
    for name, script in (("sinfo", SINFO), ("scontrol", "#!/bin/sh\n")):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert [node.name for node in Slurm(drain_below=0.5).nodes()] == ["ours01"]
