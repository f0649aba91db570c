"""What the probes and the log say when something is wrong inside Berth."""

import ssl

from cryptography import x509

from berth.daemon.tls import self_signed
from berth.testing import make_node, make_pod
from tests.support.awkward import installed
from tests.support.live import eventually


async def test_an_unreadable_object_stops_nothing_and_a_wedge_fails_livez(cluster):
    async def not_live():
        status, text = await berth.get("/livez")
        return status == 500 and "[-]scheduling failed" in text

    plugins = {
        "multiPoint": {"enabled": [{"name": "Dawdler"}, {"name": "Misreader"}]},
        "bind": {"enabled": [{"name": "Dawdler"}, {"name": "DefaultBinder"}]},
    }
    ports = [{"port": 80, "targetPort": "http"}]
    metadata = {"namespace": "default", "name": "named"}
    await cluster.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}}
    )
    await cluster.create(make_node("n"))
    berth = await cluster.berth(
        "--max-stall-duration=1s",
        config={"profiles": [{"schedulerName": "berth", "plugins": plugins}]},
        env=installed(cluster.folder),
        serve=True,
    )

    assert await cluster.bound(await cluster.create(make_pod("fine"))) == "n"
    (report,) = berth.records("unreadable object")
    assert (report["kind"], report["name"]) == ("Service", "default/named")
    metrics = await berth.metrics(cluster.plane.admin_token)
    assert metrics["berth_unreadable_objects_total", "Service"] == 1
    assert await berth.get("/livez") == (200, "ok")

    await cluster.create(make_pod("never-bound", annotations={"dawdle": "Bind"}))
    await eventually(not_live)
    await eventually(lambda: berth.records("scheduling has stalled"))

    await cluster.create(make_pod("blocks", annotations={"dawdle": "Reserve"}))

    def stacks():
        return "".join(each["stack"] for each in berth.records("event loop blocked"))

    await eventually(lambda: "in reserve" in stacks())


async def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(cluster):
    def serial(pem):
        return x509.load_pem_x509_certificate(pem).serial_number

    def served():
        return serial(ssl.get_server_certificate(("127.0.0.1", berth.port)).encode())

    path, old, new = cluster.folder / "tls.pem", self_signed(), self_signed()
    path.write_bytes(old)
    berth = await cluster.berth(
        f"--tls-cert-file={path}", f"--tls-private-key-file={path}", serve=True
    )
    assert served() == serial(old)

    path.write_bytes(b"half written")
    assert served() == serial(old)
    path.write_bytes(new)
    assert served() == serial(new)
    assert len(await eventually(lambda: berth.records("certificate not renewed"))) == 1
