"""The file operations that do not wait for the disk, and their unchanged results."""

import pytest

from dshsim.node.seccomp import can_skip_disk_sync

pytestmark = pytest.mark.node


def test_fsync_does_not_reach_the_file_system_but_rejects_a_closed_descriptor(run_js):
    body = """
        const fs = require('node:fs'), { promisify } = require('node:util');
        // The kernel rejects a sync of this device, unless the call is filtered.
        const descriptor = fs.openSync(require('node:os').devNull, 'w');
        const syncFunctions = [fs.fsyncSync, fs.fdatasyncSync, promisify(fs.fsync), promisify(fs.fdatasync)];
        for (const syncFile of syncFunctions) report(Boolean(await failure(() => syncFile(descriptor))));
        fs.closeSync(descriptor);
        for (const syncFile of syncFunctions) report(await failure(() => syncFile(descriptor)));
    """
    assert run_js(body) == [not can_skip_disk_sync()] * 4 + ["EBADF"] * 4


def test_rename_unlinks_only_a_file_that_it_replaces(run_js):
    body = """
        const fs = require('node:fs'), binding = process.binding('fs'), { unlink } = binding;
        let unlinkCount = 0;
        binding.unlink = (...args) => (unlinkCount++, unlink(...args));
        for (const name of ['old', 'state']) fs.writeFileSync(name, name);
        fs.linkSync('state', 'alias');
        fs.mkdirSync('directory');
        for (const source of ['missing', 'directory', 'state', 'alias', 'old']) {
            const errorCode = await failure(() => fs.promises.rename(source, 'state'));
            report([errorCode ?? null, fs.readFileSync('state', 'utf8'), unlinkCount]);
        }
        binding.unlink = unlink;
        report(fs.readdirSync('.').sort());
    """
    assert run_js(body) == [
        ["ENOENT", "state", 0],
        ["ENOTDIR", "state", 0],
        [None, "state", 0],
        [None, "state", 0],
        [None, "old", 1],
        ["alias", "directory", "state"],
    ]


def test_watcher_sees_one_event_for_a_replaced_file(run_js):
    body = """
        const fs = require('node:fs'), changedNames = [];
        for (const name of ['old', 'state']) fs.writeFileSync(name, name);
        fs.watch('.', (_, name) => changedNames.push(name));
        fs.renameSync('old', 'state');
        await sleep(1000);
        report(changedNames);
    """
    assert run_js(body) == [["old", "state"]]
