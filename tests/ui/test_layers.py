"""Run-time imports within `stocktui.ui` point downwards only.

This is a test and not an import-linter contract because widgets import `StockApp` for annotations, and
import-linter can exclude such imports only for all contracts at once.
"""

import subprocess
import sys

import grimp

# From top to bottom.
LAYERS = [
    "runtime.launch",
    "handlers",
    "app",
    "main_screen",
    "panes",
    "dialogs",
    "widgets",
    "workers",
    "state",
    "worker_process",
    "charts",
    "key_bindings",
    "actions",
    "styles",
    "themes",
    "roles",
    "textual_internals",
    "runtime.terminal",
    "runtime.process_tuning",
]


def test_run_time_imports_follow_the_layers_and_have_no_cycle():
    graph = grimp.build_graph("stocktui", exclude_type_checking_imports=True, cache_dir=None)
    assert graph.find_illegal_dependencies_for_layers(LAYERS, containers={"stocktui.ui"}) == set()
    packages = {f"stocktui.ui.{layer.partition('.')[0]}" for layer in LAYERS}
    assert graph.find_children("stocktui.ui") == packages
    for package in packages - {"stocktui.ui.runtime"}:
        assert graph.nominate_cycle_breakers(package) == set()


def test_the_panes_and_handlers_import_no_numerical_library():
    """The event loop imports them, so such an import would stall the screen."""
    program = (
        "import importlib, pkgutil, sys\n"
        "for package in map(importlib.import_module, ['stocktui.ui.panes', 'stocktui.ui.handlers']):\n"
        "    for module in pkgutil.iter_modules(package.__path__, f'{package.__name__}.'):\n"
        "        importlib.import_module(module.name)\n"
        "print(sorted({'numpy', 'pandas', 'pyarrow'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
