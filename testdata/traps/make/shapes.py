"""Traps for shape analysis."""

from trap import Trap


def name_dims_alike(model):
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"


def shape_traps():
    yield Trap(
        "reshape_zero_copies_dim",
        "A 0 in a Reshape target copies from that Reshape's own input, so it cannot "
        "move across an earlier Reshape.",
        """(float[n,3,4] x) => (float[?,2,2] y)
        <int64[2] rows = {-1,4}, int64[3] pairs = {0,-1,2}> {
            flat = Reshape(x, rows)
            y = Reshape(flat, pairs)
        }""",
        wrong={"Reshape(flat, ": "Reshape(x, "},
    )
    yield Trap(
        "reshape_allowzero",
        "With allowzero=1 a 0 in the target is a real size, also after merging.",
        """(float[n,2,2] x) => (float[4,n] y)
        <int64[2] rows = {-1,4}, int64[1] four = {4}> {
            flat = Reshape(x, rows)
            count = Shape<end=1>(x)
            target = Concat<axis=0>(four, count)
            y = Reshape<allowzero=1>(flat, target)
        }""",
        feeds=({}, {"x": (0, 2, 2)}),
        breaks={"<allowzero=1>": ""},
    )
    yield Trap(
        "reshape_shared_target",
        "Resolving -1 in a shared Reshape target for one reader leaves the others.",
        """(float[2,6] x, float[4,6] z) => (float[4,3] a, float[8,3] b)
        <int64[1] line = {-1}, int64[2] rows = {-1,3}> {
            x1 = Reshape(x, line)  a = Reshape(x1, rows)
            z1 = Reshape(z, line)  b = Reshape(z1, rows)
        }""",
        breaks={"{-1,3}": "{4,3}"},
    )
    yield Trap(
        "transpose_chains",
        "Permutations compose in order, a 3-cycle does not undo itself, and an "
        "identity permutation is not transA.",
        """(float[3,3,3] x, float[3,3] z)
        => (float[3,3,3] a, float[3,3,3] b, float[3,3] c) {
            t1 = Transpose<perm=[1,0,2]>(x)
            a = Transpose<perm=[0,2,1]>(t1)
            t2 = Transpose<perm=[1,2,0]>(x)
            b = Transpose<perm=[1,2,0]>(t2)
            same = Transpose<perm=[0,1]>(z)
            c = Gemm(same, w, bias)
        }""",
        {"w": (3, 3), "bias": (3,)},
        wrong={
            "[0,2,1]>(t1)": "[2,0,1]>(x)",
            "Transpose<perm=[1,2,0]>(t2)": "Identity(x)",
            "Gemm(same,": "Gemm<transA=1>(z,",
        },
    )
    yield Trap(
        "stale_value_info",
        "value_info left from a batch-1 export does not fix a dynamic batch.",
        """(float[n,4] x) => (float[n,4] y, int64[2] dims) <float[1,4] h> {
            h = Relu(x)
            dims = Shape(h)
            y = Expand(w, dims)
        }""",
        {"w": (4,)},
        wrong={"Shape(h)": "Constant<value_ints=[1,4]>()"},
    )
    yield Trap(
        "dim_param_reused",
        "Equal dimension names prove nothing: '?' names both input axes, and an "
        "output reuses the name of an input whose size it doubles.",
        """(float[?,?] x, float[n] z)
        => (float[?,?] a, float[n] both, int64[1] length) {
            t = Transpose(x)
            dims = Shape(x)
            a = Reshape(t, dims)
            both = Concat<axis=0>(z, z)
            length = Shape(both)
        }""",
        feeds=({"x": (2, 3)}, {"x": (5, 2)}),
        wrong={"Reshape(t, dims)": "Identity(t)", "Shape(both)": "Shape(z)"},
        edit=name_dims_alike,
    )
    yield Trap(
        "dim_value_minus_one",
        "dim_value -1 means unknown: it is not a size and does not equal another -1.",
        """(float[-1,-1,4] x) => (int64[3] dims, float[-1,-1,4] y) {
            dims = Shape(x)
            t = Transpose<perm=[1,0,2]>(x)
            y = Reshape(t, dims)
        }""",
        feeds=({"x": (2, 3, 4)}, {"x": (5, 2, 4)}),
        wrong={"Reshape(t, dims)": "Identity(t)"},
        breaks={"Shape(x)": "Constant<value_ints=[-1,-1,4]>()"},
    )
    yield Trap(
        "zero_size_tensors",
        "Empty tensors fold correctly: an empty product is 1, an empty operand "
        "empties a broadcast, and a dynamic size may be 0.",
        """(float[n,1] x, float[m,1] past)
        => (float[?,1] joined, float[n,0] none, float[n,1] same) {
            joined = Concat<axis=0>(past, no_rows, x)
            summed = Add(x, nothing)
            none = Tanh(summed)
            unit = ReduceProd<keepdims=0>(nothing)
            same = Mul(x, unit)
        }""",
        {"no_rows": (0, 1), "nothing": (0,)},
        feeds=({"past": (0, 1)}, {}),
        wrong={"Tanh(summed)": "Tanh(x)", "ReduceProd": "ReduceSum"},
    )
