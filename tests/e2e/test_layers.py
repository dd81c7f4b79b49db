"""The check of includes that `make lint` runs."""

import shutil

import pytest
from check_includes import complaints
from oracle import ROOT


@pytest.mark.parametrize(
    ("source", "header", "reason"),
    [
        ("src/shape/new.cpp", '"ir/graph.hpp"', None),
        ("src/shape/new.cpp", '"rewrite/patch.hpp"', "src/rewrite is not below"),
        ("src/shape/new.hpp", '"target/target.hpp"', "src/target is not below"),
        ("src/api/new.cpp", '"cli/console.hpp"', "cli is not below"),
        ("src/shape/new.cpp", '"io/proto.hpp"', "only src/io and src/schema"),
        ("passes/new.cpp", "<Eigen/Core>", "only src/exec"),
        ("cli/new.cpp", "<unistd.h>", "only src/os"),
        ("patterns/analysis/new.cpp", '"patterns/rules.hpp"', "may not depend on rules"),
    ],
)
def test_a_wrong_way_include_is_named(tmp_path, source, header, reason):
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f"#include {header}\n")
    found = list(complaints(tmp_path))
    assert [reason in complaint for complaint in found] == ([True] if reason else [])
