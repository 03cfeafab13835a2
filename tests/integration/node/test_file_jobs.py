"""The file operations that the shim replaces with faster ones, compared with the same calls in plain Node."""

import subprocess

import pytest

from dshsim.node.installation import find_node

pytestmark = pytest.mark.node

CALLS_SOURCE = """
    const { promises: fs, symlinkSync } = require('node:fs');
    const replaceDirectory = (_, value) => value?.replace?.(process.cwd(), '') ?? value;
    await fs.mkdir('a/b/c', { recursive: true });
    await fs.mkdir('a/d/e', { recursive: true });
    await fs.writeFile('a/file', 'text');
    symlinkSync('file', 'a/link');
    for (const path of ['a', 'a/file', 'a/link', 'a/missing', 'a/file/child', 5]) {
        for (const [name, ...args] of [
            ['readdir'], ['readdir', { recursive: true }], ['readdir', { withFileTypes: true }], ['readdir', 'buffer'],
            ['readlink'], ['realpath'], ['chmod', 0o755], ['utimes', 1, 2], ['copyFile', 'copy'], ['rmdir'],
        ]) {
            const describeError = ({ name, code, message, syscall, path }) => ({ name, code, message, syscall, path });
            report(JSON.stringify([name, await fs[name](path, ...args).catch(describeError)], replaceDirectory));
        }
    }
"""
OVERWRITES_SOURCE = """
    const fs = require('node:fs');
    fs.writeFileSync('file', '', { mode: 0o640 });
    fs.symlinkSync('file', 'link');
    fs.linkSync('file', 'alias');
    for (const path of ['file', 'link', '.', 'file/child', '/dev/null']) {
        for (const args of [
            [''], ['短'], ['longer than the previous text'], ['\\ud800', 'utf8'], [new Uint16Array([65, 66])],
            ['4142zz', 'hex'], ['é', { encoding: 'latin1' }], ['a', { flag: 'a' }], ['a', { flag: 'wx' }],
            ['a', { mode: 0o600 }], ['a', { mode: 'invalid' }], ['a', 5], [5], [null],
        ]) {
            fs.writeFileSync('file', 'previous text');
            let errorMessage;
            try { fs.writeFileSync(path, ...args); } catch (error) { errorMessage = error.message; }
            report(JSON.stringify([path, errorMessage, fs.readFileSync('alias', 'hex'), fs.statSync('file').mode]));
        }
    }
"""


@pytest.mark.parametrize("body", [CALLS_SOURCE, OVERWRITES_SOURCE], ids=["promises", "overwrites"])
def test_results_and_errors_equal_those_of_plain_node(run_js, tmp_path, body):
    (directory := tmp_path / "plain").mkdir()
    source = f"const report = console.log; (async () => {{ {body} }})()"
    expected_output = subprocess.check_output([find_node(), "--eval", source], cwd=directory, text=True)
    assert run_js(body) == expected_output.splitlines()


def test_calls_do_not_use_the_thread_pool(run_js):
    body = """
        const { promises: fs } = require('node:fs');
        let requestCount = 0;
        const init = (_, type) => void (requestCount += type === 'FSREQPROMISE');
        const hook = require('node:async_hooks').createHook({ init }).enable();
        await Promise.allSettled([fs.readdir('.'), fs.realpath('.'), fs.chmod('.', 0o700)]);
        report(requestCount);
        await fs.statfs('.');
        report(requestCount);
        hook.disable();
    """
    assert run_js(body) == [0, 1]


def test_overwrite_does_not_empty_the_file_first_and_sets_its_virtual_time(run_js):
    body = """
        const fs = require('node:fs'), { writeSync } = fs;
        fs.writeFileSync('file', 'previous text');
        await sleep(5000);
        fs.writeSync = (...args) => (report(fs.statSync('file').size), writeSync(...args));
        await fs.promises.writeFile('file', Buffer.from('new'));
        fs.writeSync = writeSync;
        report([fs.readFileSync('file', 'utf8'), fs.statSync('file').mtimeMs - start]);
    """
    assert run_js(body) == [len("previous text"), ["new", 5000]]
