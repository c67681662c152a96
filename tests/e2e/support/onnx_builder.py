"""Writes small ONNX models with seeded weights, and runs them in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(4)


class OnnxBuilder:
    """Has a method for every operator, such as `b.Relu(x)`. Arrays and numbers become constants."""

    def __init__(self, opset=17, seed=0):
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self.graph = helper.make_graph([], "test", [], [])
        self._prefix, self._subgraphs = "", 0

    def input(self, *shape, dtype=np.float32):
        name = f"{self._prefix}input{len(self.graph.input)}"
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def weights(self, *shape):
        """Scaled so that a sum over all axes but the first stays near 1."""
        return np.float32(self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:])))

    def _tensor(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = f"{self._prefix}constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{self._prefix}{operator}{len(self.graph.node)}_{i}" for i in range(outputs)]
            tensors = [self._tensor(value) for value in inputs]
            self.graph.node.append(helper.make_node(operator, tensors, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def subgraph(self, build, *dtypes):
        """A graph of what `build` adds, with an input of each type. `list` is a float sequence."""
        outer = self.graph, self._prefix
        self._subgraphs += 1
        self._prefix = f"sub{self._subgraphs}/"
        inner = self.graph = helper.make_graph([], self._prefix, [], [])
        names = [self.input(dtype=np.float32 if own is list else own) for own in dtypes]
        for port, dtype in zip(inner.input, dtypes, strict=True):
            if dtype is list:
                port.CopyFrom(helper.make_tensor_sequence_value_info(port.name, 1, None))
            elif dtype == np.float32:
                port.type.tensor_type.ClearField("shape")
        inner.output.extend(onnx.ValueInfoProto(name=name) for name in build(*names))
        self.graph, self._prefix = outer
        return inner

    def microsoft(self, operator, *inputs, **attributes):
        return getattr(self, operator)(*inputs, domain="com.microsoft", **attributes)

    def size(self, x, axis):
        """An axis's size as a list of one, the way exporters write it."""
        return self.Unsqueeze(self.Gather(self.Shape(x), axis), [0])

    def finish(self, *outputs):
        model = helper.make_model(
            self.graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10
        )
        domains = {node.domain for node in self.graph.node} - {""}
        model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in sorted(domains))
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        return model


def onnx_runtime(model):
    """A function from input arrays to the outputs, without ONNX Runtime's graph rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    names = [port.name for port in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def assert_close(actual, expected, tolerance=1e-5, context=""):
    """Reals to `tolerance` of the tensor's largest magnitude (at least 1), the rest exactly."""
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        where = f"{context} output {number}"
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), where
        limit = tolerance * np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=limit, err_msg=where)
