"""The `@step` decorator for user-defined steps in Python."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType

from dshsim.errors import SubjectFault, UsageError
from dshsim.steps.context import StepContext
from dshsim.steps.phrases import Phrase, StepFunction
from dshsim.steps.registry import StepDefinition

_REGISTRY_ATTRIBUTE = "__dshsim_steps__"
_CONTEXT_PARAMETERS = ("world", "script")
# Calling an async or generator function does not execute its body, so the step would pass vacuously.
_LAZY_FUNCTION_PREDICATES = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction


def step[F: StepFunction](*phrases: str) -> Callable[[F], F]:
    """Register a function in a dshsim_steps.py or conftest.py as the step for `phrases`, in English or Chinese.

    The function receives the fields as keyword arguments. It may also declare the parameters `world` and `script`
    (the list of the agent's actions for the next request).
    """
    if not (phrases and all(isinstance(phrase, str) and phrase.strip() for phrase in phrases)):
        raise UsageError('@step needs a phrase, as in @step("{person} is greeted")')

    def register_step(function: F) -> F:
        signature = inspect.signature(function)
        context_parameters = [
            parameter_name for parameter_name in _CONTEXT_PARAMETERS if parameter_name in signature.parameters
        ]
        if any(predicate(function) for predicate in _LAZY_FUNCTION_PREDICATES):
            raise UsageError(f"{function.__name__} must be a plain function, with no async or yield")
        for phrase in phrases:
            try:
                signature.bind(**dict.fromkeys([*context_parameters, *Phrase(phrase, function).fields]))
            except TypeError as error:
                raise UsageError(
                    f'the signature of {function.__name__} does not match "{phrase}": {error}. '
                    "Its parameters must be the phrase's fields, and optionally world and script."
                ) from None

        checked_function = add_result_check(function)

        def run_step(context: StepContext, /, **field_values: object) -> None:
            checked_function(
                **{parameter_name: getattr(context, parameter_name) for parameter_name in context_parameters}
                | field_values
            )

        inspect.unwrap(function).__globals__.setdefault(_REGISTRY_ATTRIBUTE, []).append(
            StepDefinition(phrases, run_step, is_check=True)
        )
        return function

    return register_step


def add_result_check(function: Callable[..., object]) -> StepFunction:
    """Wrap `function`, a user's step or test, to fail if it returns a falsy value other than None, or does not run."""

    @functools.wraps(function)
    def run_and_check_result(**arguments: object) -> None:
        __tracebackhide__ = True
        return_value = function(**arguments)
        if inspect.iscoroutine(return_value) or inspect.isgenerator(return_value):
            return_value.close()
            raise UsageError(f"{function.__name__} must be a plain function, with no async or yield")
        # A predicate such as `messages and "x" in messages[-1].text` returns its empty operand.
        if return_value is not None and not return_value:
            raise SubjectFault(f"expected {function.__name__} to hold\nbut it returned {return_value!r}")

    return run_and_check_result


def collect_steps(module: ModuleType) -> list[StepDefinition]:
    """Return the steps defined in `module` and in each module from which it imports a function."""
    functions = (
        inspect.unwrap(module_attribute)
        for module_attribute in vars(module).values()
        if inspect.isfunction(module_attribute)
    )
    namespaces = [vars(module), *(getattr(function, "__globals__", {}) for function in functions)]
    return list(
        dict.fromkeys(definition for namespace in namespaces for definition in namespace.get(_REGISTRY_ATTRIBUTE, ()))
    )
