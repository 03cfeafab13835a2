"""Tests of loading a plugin from its TypeScript source."""

from pathlib import Path

import pytest

from dshsim import SubjectFault, UsageError
from dshsim.host.releases import INSTALLABLE_VERSIONS
from tests.support.host_parameters import create_host_parameters
from tests.support.plugin_output import collect_reports
from tests.support.plugin_sources import REPORT_FUNCTION, find_source

REAL_HOSTS = [f"real:{release}" for release in INSTALLABLE_VERSIONS]

TYPESCRIPT_FILES = {
    "package.json": {"name": "typed", "type": "module", "main": "lib/index.js", "version": "2.0.0"},
    "tsconfig.json": """{ // With a comment.
        "compilerOptions": {"target": "ES2020", "noEmit": true, "paths": {"@/*": ["./src/*"]},},
    }""",
    "src/kinds.ts": "export interface Shape { size: number }\nexport enum Colour { Red, Green }\n"
    "export const enum Level { High = 9 }",
    "src/all/index.ts": "export { Shape, Colour, Level } from '../kinds';",
    "src/box.ts": "class Base { label = 'base'; }\n"
    "export class Box extends Base { label: string; constructor(readonly size: number) { super(); } }",
    "src/late.mts": "interface Unused {\n}\n\nexport const getStack = (): string => new Error().stack;",
    "node_modules/old/index.js": "exports.hasCache = 'cache' in require;",
    "src/index.ts": REPORT_FUNCTION
    + """
        import { Context } from '@deepseek-ai/cordis';
        import { Jobs } from '@deepseek-ai/dsh-not-recorded';
        import { createUserMessage, AssistantMessage } from '@deepseek-ai/dsh-llm';
        import { Shape, Colour, Level } from './all';
        import { Box } from '@/box.js';
        import manifest from '../package.json';
        import { hasCache } from 'old';
        let applyCount = 0;
        export async function apply(ctx: Context, jobs: Jobs, message: AssistantMessage) {
            const box: Shape = new Box(3), { getStack } = await import('./late.mjs');
            const line = getStack().match(/late\\.mts:\\d+/)[0], { version } = manifest;
            report([box, Colour[1], Level.High, typeof createUserMessage, version, line, hasCache, ++applyCount]);
        }
    """,
}


@pytest.mark.node
@pytest.mark.parametrize("host", create_host_parameters("api-proxy", *REAL_HOSTS))
def test_unbuilt_checkout_runs_from_its_typescript_source(write_package, open_world, host):
    plugin = write_package(TYPESCRIPT_FILES)
    for _ in range(1 if host in REAL_HOSTS else 2):
        assert collect_reports(open_world(plugin, host)) == [
            [{"label": "base", "size": 3}, "Green", 9, "function", "2.0.0", "late.mts:4", True, 1]
        ]


@pytest.mark.node
@pytest.mark.parametrize("host", create_host_parameters("api-proxy", "real:0.1.2rc1", "real:0.2.1rc2"))
def test_typescript_with_module_commonjs_runs_as_commonjs(write_package, open_world, host):
    index_source = f"""{REPORT_FUNCTION}
        import count = require('./count');
        import {{ SessionId }} from '@deepseek-ai/dsh-session';
        export function apply(): void {{ report([typeof __dirname, SessionId('a'), ++count.applied]); }}
    """
    files = {"package.json": {}, "src/index.ts": index_source, "src/count.ts": "export = { applied: 0 };"}
    plugin = write_package({**files, "tsconfig.json": {"compilerOptions": {"module": "commonjs"}}})
    for _ in range(1 if host in REAL_HOSTS else 2):
        assert collect_reports(open_world(plugin, host)) == [["string", "a", 1]]


@pytest.mark.node
@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("type A = 1;\n\nconst x: = 1;", r"fails to import: SyntaxError: .*other\.ts:3:10: Type expected\.$"),
        ("interface A {\n}\n\nthrow new Error('boom');", r"Error: boom\n +at .*other\.ts:4:7\)?$"),
    ],
    ids=["syntax error", "runtime error"],
)
def test_typescript_error_is_reported_at_its_source_line(write_package, open_world, source, expected_message):
    with pytest.raises(SubjectFault, match=expected_message):
        open_world(write_package({"src/index.ts": "import './other.js';", "src/other.ts": source})).start()


@pytest.mark.parametrize(
    ("package", "files", "entry"),
    [
        ({"main": "lib/index.js"}, ["lib/index.js", "src/index.ts"], "lib/index.js"),
        ({"main": "dist/esm/host/main.mjs"}, ["src/index.ts", "src/host/main.ts"], "src/host/main.ts"),
        ({"exports": "./out/index.js"}, ["src/index.ts", "code/index.ts"], "code/index.ts"),
        ({"main": "bundle.js", "source": "app/start.ts"}, ["src/index.ts", "app/start.ts"], "app/start.ts"),
        ({"main": "plugin.mts"}, ["src/index.ts", "plugin.mts"], "plugin.mts"),
        ({}, ["index.ts"], "index.ts"),
    ],
)
def test_source_entry_is_used_if_the_build_is_missing(write_package, package, files, entry):
    tsconfig = {"compilerOptions": {"rootDir": "./code"}}
    plugin = write_package({"package.json": package, "tsconfig.json": tsconfig, **dict.fromkeys(files, "")})
    assert find_source(plugin).entry == plugin / entry


def test_declaration_file_is_rejected_as_the_entry(write_package):
    with pytest.raises(UsageError, match=r"index\.d\.ts: not a JavaScript file"):
        find_source(write_package({"index.d.ts": ""}), entry=Path("index.d.ts"))


@pytest.mark.node
def test_compiler_is_loaded_only_after_a_change_to_its_input(write_package, open_world):
    index_source = f"""{REPORT_FUNCTION}
        import {{ createRequire }} from 'node:module';
        import {{ Level }} from './level';
        class Box {{ size: number; }}
        const isCompilerLoaded = Object.keys(createRequire(import.meta.url).cache).some((file) =>
            file.endsWith('typescript.js'));
        export const apply = () => report([Level.High, 'size' in new Box(), isCompilerLoaded]);
    """
    level_source = "export const enum Level {{ High = {} }}".format
    steps = [
        ({"src/index.ts": index_source, "src/level/index.ts": level_source(1), "tsconfig.json": {}}, [1, True, True]),
        ({}, [1, True, False]),
        ({"src/level/index.ts": level_source(2)}, [2, True, True]),
        ({"src/level.ts": level_source(3)}, [3, True, True]),
        ({"tsconfig.json": {"compilerOptions": {"useDefineForClassFields": False}}}, [3, False, True]),
    ]
    for changed_files, expected_report in steps:
        assert collect_reports(open_world(write_package(changed_files), isolate=True)) == [expected_report]


@pytest.mark.node
def test_file_that_a_case_rewrites_is_compiled_again(write_package, open_world):
    index_source = f"""{REPORT_FUNCTION}
        import {{ writeFileSync }} from 'node:fs';
        export async function apply() {{
            const url = new URL('value.ts', import.meta.url);
            report((await import(`${{url}}?1`)).value);
            writeFileSync(url, 'export const value: number = 2;');
            report((await import(`${{url}}?2`)).value);
        }}
    """
    plugin = write_package({"src/index.ts": index_source, "src/value.ts": "export const value: number = 1;"})
    assert [collect_reports(open_world(plugin)) for _ in range(2)] == [[1, 2], [1, 2]]
