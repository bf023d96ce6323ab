import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

from tests.services import hub_environment, serving

HELD, NEWER = "a" * 40, "b" * 40
FILES = {"config.json": "c" * 40, "model.safetensors": "d" * 40}  # with their ETags


class StaleMirror(BaseHTTPRequestHandler):
    """Its model API names a newer commit than the one whose files it holds."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        pages = {f"/org/model/resolve/{revision}/{name}": {} for revision in ("main", HELD) for name in FILES}
        pages["/api/models/org/model/revision/main"] = {"id": "org/model", "sha": NEWER}
        tree = [{"type": "file", "path": name, "size": 2, "oid": tag} for name, tag in FILES.items()]
        pages[f"/api/models/org/model/tree/{HELD}"] = tree
        if path not in pages:
            return self.send_error(404)
        body, tag = json.dumps(pages[path]).encode(), FILES.get(path.rpartition("/")[2], "")
        self.send_response(200)
        for header in {"X-Repo-Commit": HELD, "ETag": tag, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


def test_a_model_comes_from_the_commit_that_a_mirror_holds(tmp_path):
    program = "from distsearch.runs.checkpoints import fetch_model; print(fetch_model('org/model').revision)"
    with serving(StaleMirror) as endpoint:
        environment = hub_environment(endpoint, tmp_path)
        result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.stdout.strip() == HELD, result.stderr
