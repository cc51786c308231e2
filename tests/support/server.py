"""A real Prefect server on loopback, and reading runs back from it."""

import os
import signal
import subprocess
from contextlib import contextmanager

import httpx

from support.processes import BIN, eventually, free_port

FINAL_STATES = {"COMPLETED", "FAILED", "CANCELLED", "CRASHED"}


class PrefectApi:
    def __init__(self, url):
        self.url = url
        self.env = {"PREFECT_API_URL": url}

    @contextmanager
    def in_use(self):
        """Points this process at the server. Prefect's senders keep to the first one they meet."""
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import PREFECT_API_URL, temporary_settings

        def drain():
            EventsWorker.drain_all()
            APILogWorker.drain_all()

        drain()
        with temporary_settings({PREFECT_API_URL: self.url}):
            try:
                yield self
            finally:
                drain()

    def get(self, path):
        return self._request("GET", path)

    def post(self, path, **body):
        return self._request("POST", path, json=body)

    def _request(self, method, path, **options):
        """A server on SQLite answers 503 while its database is locked."""

        def answered():
            response = httpx.request(method, self.url + path, timeout=60, **options)
            return response.status_code != 503 and response

        return eventually(answered).raise_for_status().json()

    def flow_run(self, flow_run_id):
        return self.get(f"/flow_runs/{flow_run_id}")

    def _pages(self, path, **filters):
        rows = []
        while page := self.post(path, offset=len(rows), **filters):
            rows += page
        return rows

    def task_runs(self, flow_run_id, count=None):
        """With `count`, waits until that many are final: they reach the server as events."""

        def read():
            runs = {"id": {"any_": [str(flow_run_id)]}}
            return self._pages("/task_runs/filter", flow_runs=runs, sort="ID_DESC")

        if count is not None:
            eventually(lambda: sum(run["state_type"] in FINAL_STATES for run in read()) >= count)
        return read()

    def artifacts(self, flow_run_id):
        return self._pages("/artifacts/filter", flow_runs={"id": {"any_": [str(flow_run_id)]}})

    def logs(self, flow_run_id):
        rows = self._pages("/logs/filter", logs={"flow_run_id": {"any_": [str(flow_run_id)]}})
        return "\n".join(row["message"] for row in rows)


class PrefectServer(PrefectApi):
    """Can be stopped and started again, on the same port and database."""

    def __init__(self, home, env=None, bin=BIN):
        self.port = free_port()
        super().__init__(f"http://127.0.0.1:{self.port}/api")
        self._home, self._bin, self._env = home, bin, env or {}
        self._process = None

    def start(self):
        self._home.mkdir(parents=True, exist_ok=True)
        log = self._home / "server.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [
                    self._bin / "prefect",
                    "server",
                    "start",
                    "--host=127.0.0.1",
                    f"--port={self.port}",
                ],
                env={**os.environ, "PREFECT_HOME": str(self._home), **self.env, **self._env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

        def healthy():
            assert self._process.poll() is None, log.read_text()
            try:
                return self.get("/health")
            except httpx.HTTPError:
                return False

        try:
            eventually(healthy, timeout=300, interval=0.3)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
