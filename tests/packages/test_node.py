"""ixy-node as its users get it: installed outside the checkout, from a tarball or from git."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from installed_router import assert_hosts_ping_through, copy_alone

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "target/node-packages"
SIM = "sim:gen=64,count=10000"
VERDICT = "10000 numbered frames arrived: nothing lost, doubled or reordered"

# Only the addon that ships needs optimising.
QUICK_BUILD = {
    "CARGO_TARGET_DIR": str(WORK / "cargo"),
    "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0",
    "CARGO_PROFILE_RELEASE_LTO": "false",
    "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16",
}

TYPED_PROGRAM = """
import { DROP, type Handler, Port, run } from "ixy-node";
const drop: Handler = (packet) => (packet.length > 60 ? DROP : 0);
export const done: Promise<void> = run([Port.open("sim:", { mtu: 1500 })], drop);
// @ts-expect-error: were the types missing, this would pass.
Port.open(1);
"""

pytestmark = pytest.mark.timeout(1800)


def run(*command, cwd=ROOT, **variables):
    environment = os.environ | variables
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def programs_of(major):
    """The folder with `node` and `npm` of that version: the machine's, or conda-forge's."""
    if run("node", "--version").startswith(f"v{major}."):
        return Path(shutil.which("node")).parent
    prefix = WORK / f"node-{major}"
    if not (prefix / "bin/node").exists():
        channel = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--yes", "--prefix", prefix, *channel, f"nodejs={major}")
    return prefix / "bin"


def install(source, project, *options, **variables):
    (project / "package.json").write_text("{}")
    run("npm", "install", "--no-audit", "--no-fund", *options, source, cwd=project, **variables)


def check_forwarder(project, **variables):
    shutil.copytree(ROOT / "examples/node", project / "examples")
    found = run("node", "-p", "require.resolve('ixy-node')", cwd=project, **variables)
    assert found.startswith(str(project))
    assert run("node", "examples/fwd.mjs", SIM, SIM, cwd=project, **variables).count(VERDICT) == 2


def check_router(project, node="node"):
    assert_hosts_ping_through(node, copy_alone("node/router.mjs", project))


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    run("make", "build-node")
    # It is built, and building again would rewrite files under the tests that run beside these.
    run("npm", "pack", "--ignore-scripts", "--pack-destination", folder)
    [packed] = folder.glob("ixy-node-*.tgz")
    return packed


def test_tarball_has_the_addon_and_the_licences_but_no_sources(tarball):
    with tarfile.open(tarball) as archive:
        names = {Path(name).name for name in archive.getnames()}
    assert {"index.js", "esm.mjs", "node.md"} <= names
    assert {"LICENSE-MIT", "LICENSE-APACHE", "LICENSE-THIRD-PARTY"} <= names
    assert len([name for name in names if name.endswith(".node")]) == 1
    assert not [name for name in names if name.endswith((".rs", ".toml", ".test.mjs"))]


@pytest.mark.parametrize("major", [20, 24])
def test_tarball_installs_and_forwards_without_a_compiler(tarball, major, tmp_path):
    project, programs = tmp_path / "project", tmp_path / "bin"
    project.mkdir()
    programs.mkdir()
    (programs / "node").symlink_to(programs_of(major) / "node")
    (programs / "npm").symlink_to(shutil.which("npm"))
    install(tarball, project, "--offline", PATH=str(programs))
    assert run("node", "--version", PATH=str(programs)).startswith(f"v{major}.")
    check_forwarder(project, PATH=str(programs))
    check_router(project, programs / "node")


def test_types_resolve_for_import_and_for_require(tarball, tmp_path):
    install(tarball, tmp_path, "--offline")
    programs = ["program.mts", "program.cts"]
    for name in programs:
        (tmp_path / name).write_text(TYPED_PROGRAM)
    options = ["--strict", "--noEmit", "--module", "node16", "--types", "node", "--typeRoots"]
    tools = ROOT / "node_modules"
    run(tools / ".bin/tsc", *options, tools / "@types", *programs, cwd=tmp_path)


def test_the_package_passes_its_own_tests_on_the_newest_node(tarball):
    run(programs_of(24) / "node", "--test", *sorted(ROOT.glob("bindings/node/tests/*.test.mjs")))


@pytest.mark.parametrize("npm", [11, 12])
def test_readmes_command_installs_from_a_git_url_and_builds_as_it_goes(npm, tmp_path):
    [options] = re.findall(r"`npm install (.*)git\+file:", (ROOT / "README.md").read_text())
    tools = WORK / f"npm-{npm}"
    run("npm", "install", "--prefix", tools, f"npm@{npm}")
    path = f"{tools}/node_modules/.bin:{programs_of(24)}:{os.environ['PATH']}"
    assert run("npm", "--version", PATH=path).startswith(f"{npm}.")
    install(f"git+{ROOT.as_uri()}", tmp_path, *options.split(), PATH=path, **QUICK_BUILD)
    check_forwarder(tmp_path)
    check_router(tmp_path)
