"""Which text is taken for a secret, and which is left alone. All the secrets are made up."""

import os
import shlex
import subprocess
import sys

import pytest
from asv.config import Config

from opwatch.builds.source.build_log import BuildLog
from opwatch.model.case import Benchmark, Case
from opwatch.project.project import Project
from opwatch.report.reproduce import command_for
from opwatch.report.site.facts import ReproduceCommands
from opwatch.results import table
from opwatch.system import credentials
from opwatch.system.credentials import hide, masked, remember_arguments, remember_variables
from opwatch.system.errors import BuildError

SECRET = "made-up-4711"
RANDOM = "q7ZxK2mVb9TfLw4RnY8cHd3J"


@pytest.fixture(autouse=True)
def forget_secrets(monkeypatch):
    for name, empty in {"_full_urls": {}, "_secrets": set(), "_variables": {}}.items():
        monkeypatch.setattr(credentials, name, empty)


@pytest.mark.parametrize(
    "text",
    [
        f"s.py --hf-token {SECRET} --size 3",
        f"s.py --apiKey={SECRET}",
        f"s.py --password '{SECRET} and more'",
        f"s.py db.password={SECRET}",
        f"s.py --wandb-key {RANDOM.lower()}",
        f"s.py --url https://me:{SECRET}@host/x",
        f"s.py --url 'https://host/x?page=2&access_token={SECRET}'",
        f"s.py https://hooks.example.invalid/services/T01/B02/{RANDOM}",
        f"s.py --header 'Authorization: Bearer {SECRET}'",
        f"s.py --header 'X-Api-Key: {SECRET}'",
        f"s.py hf_{RANDOM}",
        f"login(token='{SECRET}')",
        f"get(url, auth=('me', '{SECRET}'))",
        f'os.environ["AWS_SECRET_ACCESS_KEY"] = "{SECRET}"',
        f"os.environ.setdefault('HF_TOKEN', '{SECRET}')",
        f"connect({{'password': '{SECRET}'}})",
        f"Command '['fetch', '--token', '{SECRET}']' failed",
        f"private @ git+https://{SECRET}@host/private.git",
    ],
)
def test_a_secret_is_seen_in_its_place_and_from_then_on_alone(text):
    secret = next(one for one in (SECRET, f"hf_{RANDOM}", RANDOM, RANDOM.lower()) if one in text)
    assert secret not in hide(text)
    remember_arguments(["--script", text])
    assert secret not in masked(text)
    assert masked(f"refused {secret}.") == "refused ***."


@pytest.mark.parametrize(
    "text",
    [
        "s.py --max-tokens 128 --tokenizer gpt2-medium --token 5 --pass forward --key column_name --auth none",
        "s.py --token-file /run/secrets/hub --credentials ./service-account.json --use-auth-token --size 3",
        "s.py --eos-token endoftext --sort-key created_at_2024 --model ResNet50ForImageClassification",
        "login(token=token); f(a, password=args.password, key='name'); token = os.environ['HF_TOKEN']",
        "Tokenizer(pad_token='[PAD]', eos_token='<|endoftext|>')",
        "SyntaxError: unexpected token: something; KeyError: 'password'",
        "https://github.com/numpy/numpy/commit/a1d8b17a5c0e4f7b9d2e6a8c3b5f7d9e1a2c4e60",
        "https://huggingface.co/TheBloke/Llama-2-7B-Chat-GPTQ/resolve/main/Wav2Vec2ForSequenceClassification.bin",
        "ssh://git@host/x.git _ZN2at6native12cpu_kernelIZ3addEEvRNS_14TensorIteratorE",
    ],
)
def test_ordinary_text_stays_as_it_is(text):
    remember_arguments(["--script", text])
    assert hide(text) == text


@pytest.mark.parametrize("key", ["5c0e4f7b9d2e6a8c3b5f7d9e1a2c4e60", RANDOM, f"{RANDOM}=="])
@pytest.mark.parametrize("arguments", ["{} 3", "-w {}", "--wandb={}", "--quiet {}"])
def test_a_scripts_argument_with_the_form_of_a_key_is_one(key, arguments):
    commit = "a1d8b17a5c0e4f7b9d2e6a8c3b5f7d9e1a2c4e61"
    script = f"s.py --revision {commit} {arguments}"
    remember_arguments(["compare", commit, "HEAD", "--script", script.format(key)])
    assert masked(script.format(key)) == script.format("***")


@pytest.mark.parametrize("name", ["DB_PASS", "GH_PAT", "OPENAI_KEY", "S3_CREDS", "PASS", "PW", "SECRET_OF_HUB"])
@pytest.mark.parametrize("value", ["v1Madeup11", "madeup1234", "made\\up\"it's"])
def test_a_short_secret_is_known_by_a_usual_name(name, value):
    remember_variables({name: value})
    assert hide(f"refused {value}, of {[value]}") == "refused ***, of ['***']"
    option = f"--{name.lower().replace('_', '-')}"
    remember_arguments(["--script", shlex.join(["s.py", option, f"x{value[::-1]}"])])
    assert masked(f"x{value[::-1]}") == "***"


def test_only_the_variables_that_hold_secrets_are_hidden():
    harmless = {
        "PWD": os.getcwd(),
        "MAX_TOKENS": "128",
        "TOKENIZERS_PARALLELISM": "false",
        "GIT_AUTHOR_NAME": "Someone",
    }
    harmless |= {"SSH_AUTH_SOCK": "/tmp/ssh-XXXX4711/agent.4711", "HF_TOKEN_PATH": "/somewhere/token"}
    secret = {"HF_TOKEN": SECRET, "PGPASSWORD": "it's/4711", "WANDB_KEY": RANDOM.lower(), "HUB": f"hf_{RANDOM}"}
    remember_variables({**harmless, **secret, "DATABASE_URL": "postgres://me:open%20sesame@host/db"})
    assert hide(" ".join(harmless.values())) == " ".join(harmless.values())
    assert hide(" ".join([*secret.values(), "open sesame", "it%27s%2F4711"])) == " ".join(["***"] * 6)


def test_a_password_that_is_an_ordinary_word_changes_no_name():
    remember_arguments(["--script", "s.py --password postgres"])
    assert masked("db.time_postgres_insert, s.py --password postgres") == "db.time_postgres_insert, s.py --password ***"
    assert hide("refused postgres.") == "refused ***."


def test_a_command_runs_as_before_once_its_placeholders_are_set_and_not_until_then():
    script = f"s.py --token {SECRET} --url 'https://me:short@host/x?n=$1' --token other-4712 --again {SECRET} hub-4713"
    remember_variables({"HUB_TOKEN": "hub-4713"})
    remember_arguments(["--script", script])
    show = [sys.executable, "-c", "import sys; print(sys.argv[2])"]
    command = command_for(Case("a", Benchmark("a")), [*show, "--script", script])
    values = {"TOKEN": SECRET, "URL_LOGIN": "me:short", "TOKEN_2": "other-4712", "HUB_TOKEN": "hub-4713"}
    assert not any(value in command for value in values.values())
    assert masked(command) == command and shlex.split(command)
    assert subprocess.check_output(["/bin/sh", "-c", command], env=values, text=True) == f"{script}\n"
    unset = subprocess.run(["/bin/sh", "-c", command], env={}, text=True, capture_output=True)
    assert (unset.stdout, "TOKEN" in unset.stderr) == ("", True)


def test_the_sites_commands_leave_out_a_token_in_a_repositorys_path():
    url = f"https://git.example.invalid/{RANDOM}/x.git"
    project = Project(Config.from_json({"repo": url, "opwatch": {"framework": "chainer"}}), options=["--repo", url])
    command = ReproduceCommands(project, []).compare(["A", "B"], table.Testbed("machine", "environment"))
    assert command.endswith('--repo https://git.example.invalid/"${URL_TOKEN:?}"/x.git')


def test_a_builds_log_holds_no_secret(tmp_path):
    remember_variables({"HUB_TOKEN": SECRET})
    # The message shows only the start of a long line, which here ends within the secret.
    script = f"echo fetching https://me:short@host/x; echo error: {'.' * 285}$HUB_TOKEN; exit 1"
    with pytest.raises(BuildError) as failure:
        BuildLog(tmp_path / "log", "abc", 60).run(
            "compiling", ["/bin/sh", "-c", script], tmp_path, {"HUB_TOKEN": SECRET}
        )
    texts = [str(failure.value), *(path.read_text() for path in tmp_path.iterdir())]
    assert len(texts) == 3
    assert all("...***" in text and SECRET[:5] not in text and "short" not in text for text in texts)
