"""A JobSet on the real API server. The test makes its Jobs, and the Job controller their pods."""

import asyncio
import json

from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node
from tests.support.gangs import RACK, definition, racks
from tests.support.inputs import of_kind, read
from tests.support.live import condition_of, configuration, eventually
from tests.support.operators import EXCLUSIVE, job_set, replicated, template

BY_OWNER = {"name": "Gang", "args": {"groupByOwner": True}}
CONFIG = {"profiles": [{"schedulerName": "berth", "pluginConfig": [BY_OWNER]}]}


async def command(*arguments):
    result = await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


async def test_a_job_set_starts_whole_with_a_rack_for_each_job(cluster, create_extra, tmp_path):
    async def states():
        pods = await cluster.list("Pod")
        return [p["spec"].get("nodeName") or (condition_of(p) or {}).get("reason") for p in pods]

    async def all_are(is_so):
        return len(found := await states()) == 4 and all(each and is_so(each) for each in found)

    pods = template(4, restartPolicy="Never")
    pods["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    given = job_set("x", replicated("a", 2, 2, pods), notes={EXCLUSIVE: RACK})
    cluster.run_job_controller()
    await cluster.create_all(racks(a=2, b=1, c=1))
    await create_extra(definition(given["apiVersion"], "JobSet", "jobsets"))
    stored = await create_extra(given)
    await cluster.berth(config=CONFIG)
    for job in of_kind(read(tmp_path, stored), "Job").values():
        await create_extra(job)
    await eventually(lambda: all_are(lambda state: state == "Unschedulable"))

    config = f"--config={cluster.write('owned.json', configuration(**CONFIG))}"
    saved = await command("snapshot", f"--kubeconfig={cluster.plane.kubeconfig}", config)
    more = make_node("c1", labels={RACK: "c"})
    files = cluster.write("saved.json", json.loads(saved)), cluster.write("more.json", more)
    report = json.loads(await command("simulate", *map(str, files), config, "-ojson"))
    assert "hunter2" not in saved

    await cluster.create(more)
    await eventually(lambda: all_are(lambda state: state != "Unschedulable"))
    for nodes in (
        await states(),
        [each["node"] for each in sorted(report["placements"], key=lambda each: each["pod"])],
    ):
        assert "".join(name[0] for name in nodes) in ("aacc", "ccaa")
