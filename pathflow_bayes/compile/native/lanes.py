"""The primitives as LLVM instructions on vectors of doubles, and their compilation."""

import ctypes
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

# Two 512-bit registers: enough independent work to hide the latency of a division.
LANES = 16

DOUBLE, INDEX = ir.DoubleType(), ir.IntType(64)
VECTOR, _BITS = ir.VectorType(DOUBLE, LANES), ir.VectorType(INDEX, LANES)

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Adding this leaves a small whole number in a double's lowest bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**52, 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_INTRINSICS = {"sqrt": "sqrt", "abs": "fabs", "floor": "floor"}
_LLVM_IS_NOT_THREAD_SAFE = threading.Lock()


class Routine:
    """A function under construction. Its arguments are arrays ("d" or "q") and counts ("n")."""

    def __init__(self, signature: str, inline: bool) -> None:
        kinds = {"d": DOUBLE.as_pointer(), "q": INDEX.as_pointer(), "n": INDEX}
        self.signature, self.inline = signature, inline
        self.module = ir.Module()
        shape = ir.FunctionType(ir.VoidType(), [kinds[letter] for letter in signature])
        function = ir.Function(self.module, shape, "kernel")
        self.arguments = function.args
        self.build = ir.IRBuilder(function.append_basic_block())

    def operate(self, operation: str, *arguments: Any) -> Any:
        """Emit one primitive."""
        build, values = self.build, [vector(argument) for argument in arguments]
        if operation in _ARITHMETIC:
            return getattr(build, _ARITHMETIC[operation])(*values, flags=("contract",))
        if operation == "less":
            return build.select(build.fcmp_ordered("<", *values), vector(1.0), vector(0.0))
        if operation == "where":
            return build.select(build.fcmp_unordered("!=", values[0], vector(0.0)), *values[1:])
        if operation in _INTRINSICS:
            return build.call(self._declare(f"llvm.{_INTRINSICS[operation]}.v{LANES}f64"), values)
        emit = {"exp": self._exp, "log": self._log}[operation]
        if self.inline:
            return emit(values[0])
        # Outside the loop over cells, a call compiles faster than another copy.
        function = self._declare(f"vector_{operation}")
        if not function.blocks:
            self.build = ir.IRBuilder(function.append_basic_block())
            self.build.ret(emit(function.args[0]))
            self.build = build
        return build.call(function, values)

    def _declare(self, name: str) -> Any:
        shape = ir.FunctionType(VECTOR, [VECTOR])
        return self.module.globals.get(name) or ir.Function(self.module, shape, name)

    def _polynomial(self, coefficients: Sequence[float], x: Any) -> Any:
        total = coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            total = self.operate("add", self.operate("mul", total, x), coefficient)
        return total

    def _exp(self, x: Any) -> Any:
        """2^k exp(r) with |r| <= log(2) / 2; arguments beyond +-708 are clamped."""
        build, do = self.build, self.operate
        for side, bound in (("<", vector(-708.0)), (">", vector(708.0))):
            x = build.select(build.fcmp_ordered(side, x, bound), bound, x)
        rounded = do("add", do("mul", x, 1 / math.log(2)), _ROUNDER)
        k = do("sub", rounded, _ROUNDER)
        r = do("sub", do("sub", x, do("mul", k, _LN2_HIGH)), do("mul", k, _LN2_LOW))
        power = build.shl(build.add(build.bitcast(rounded, _BITS), _bits(1023)), _bits(52))
        series = self._polynomial([1 / math.factorial(n) for n in range(12)], r)
        return do("mul", series, build.bitcast(power, VECTOR))

    def _log(self, x: Any) -> Any:
        """k log(2) + 2 artanh((m - 1) / (m + 1)), where x = 2^k m and m is near 1."""
        build, do = self.build, self.operate
        bits = build.bitcast(x, _BITS)
        exponent = build.ashr(build.sub(bits, _bits(_SQRT_HALF_BITS)), _bits(52))
        m = build.bitcast(build.sub(bits, build.shl(exponent, _bits(52))), VECTOR)
        k = do("sub", build.bitcast(build.add(exponent, _bits(_ROUNDER_BITS)), VECTOR), _ROUNDER)
        s = do("div", do("sub", m, 1.0), do("add", m, 1.0))
        series = self._polynomial([2 / (2 * n + 1) for n in range(8)], do("mul", s, s))
        result = do("add", do("mul", s, series), do("mul", k, math.log(2)))
        # Zero, negative and overflowed arguments all make the draw fail.
        valid = build.and_(
            build.fcmp_ordered(">", x, vector(0.0)), build.fcmp_ordered("<", x, vector(math.inf))
        )
        return build.select(valid, result, vector(math.nan))

    def place(self, array: Any, row: Any, width: Any, column: Any) -> Any:
        """The address of array[row, column] for rows of `width`."""
        row, width, column = (INDEX(n) if isinstance(n, int) else n for n in (row, width, column))
        return self.build.gep(array, [self.build.add(self.build.mul(row, width), column)])

    def load(self, address: Any) -> Any:
        """The vector that starts at an address."""
        return self.build.load(self.build.bitcast(address, VECTOR.as_pointer()), align=8)

    def store(self, value: Any, address: Any) -> None:
        """Write a vector from an address on."""
        self.build.store(vector(value), self.build.bitcast(address, VECTOR.as_pointer()), align=8)

    def repeated(self, number: Any) -> Any:
        """One number in every lane."""
        first = self.build.insert_element(vector(0.0), number, INDEX(0))
        return self.build.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    def add_lanes_to(self, address: Any, lanes: Any) -> None:
        """Add the sum of a vector's lanes to the number at an address."""
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        shape = ir.FunctionType(DOUBLE, [DOUBLE, VECTOR])
        reduce = self.module.globals.get(name) or ir.Function(self.module, shape, name)
        total = self.build.call(reduce, [self.build.load(address), lanes], fastmath=("reassoc",))
        self.build.store(total, address)

    @contextmanager
    def loop(
        self, start: Any, stop: Any, step: int = 1, sums: int = 0
    ) -> Iterator[tuple[Any, list]]:
        """A loop that runs at least once. It yields its counter and a list of running sums.

        The body replaces the list's entries, which hold the final sums afterwards.
        """
        build, before = self.build, self.build.block
        body = build.append_basic_block()
        build.branch(body)
        build.position_at_end(body)
        counter, *carried = (build.phi(kind) for kind in [INDEX] + [VECTOR] * sums)
        running = list(carried)
        yield counter, running
        following = build.add(counter, INDEX(step))
        firsts = [INDEX(start) if isinstance(start, int) else start] + [vector(0.0)] * sums
        for phi, first, then in zip(
            [counter, *carried], firsts, [following, *running], strict=True
        ):
            phi.add_incoming(first, before)
            phi.add_incoming(then, build.block)
        after = build.append_basic_block()
        build.cbranch(build.icmp_signed("<", following, stop), body, after)
        build.position_at_end(after)

    def finish(self) -> Callable[..., None]:
        """Compile for this processor. The result takes addresses, and releases the GIL."""
        self.build.ret_void()
        text = str(self.module)
        with _LLVM_IS_NOT_THREAD_SAFE:
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            machine = llvm.Target.from_default_triple().create_target_machine(
                llvm.get_host_cpu_name(),
                llvm.get_host_cpu_features().flatten(),
                opt=2 if self.inline else 0,
                jit=True,
            )
            context = llvm.create_context()
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text, context), machine)
            engine.finalize_object()
            address = engine.get_function_address("kernel")
        kinds = [ctypes.c_int64 if letter == "n" else ctypes.c_void_p for letter in self.signature]
        function: Any = ctypes.CFUNCTYPE(None, *kinds)(address)
        function.owners = (engine, context)  # The code lives as long as they do.
        return function


class _Repeated(ir.Constant):
    """A constant vector, written in LLVM's short form."""

    def _get_reference(self) -> str:
        return f"splat ({self.constant[0]})"


def vector(value: Any) -> Any:
    """An LLVM value as it is, or a number in every lane."""
    return _Repeated(VECTOR, [DOUBLE(value)] * LANES) if isinstance(value, float) else value


def _bits(number: int) -> Any:
    return _Repeated(_BITS, [INDEX(number)] * LANES)
