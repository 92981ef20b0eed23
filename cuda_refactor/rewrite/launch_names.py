"""How a launch names its kernel, and the kernel's types and constants."""

from collections.abc import Sequence

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import Function
from cuda_refactor.model.types import Type
from cuda_refactor.program.launches import Launch, LaunchSyntax
from cuda_refactor.program.names import declares_type, free_words, substitute, words
from cuda_refactor.program.program import Program
from cuda_refactor.program.template_values import in_signed_arithmetic
from cuda_refactor.program.templates import bind


class LaunchNames:
    def __init__(self, program: Program, launch: Launch, syntax: LaunchSyntax, kernel: Function) -> None:
        self.program = program
        self.launch = launch
        self.syntax = syntax
        self.source = syntax.source
        self.kernel = kernel

    def _template_arguments(self) -> dict[str, str]:
        explicit = [self.source.slice(span) for span in self.syntax.template_arguments or ()]
        template = self.kernel.unit.definitions.get(self.kernel.specializes or "", self.kernel)
        options = [bind(template, i.node, i.arguments, explicit) for i in self.launch.instances]
        found = [{name: binding.text for name, binding in option.items()} for option in options]
        found = found or [{name: binding.text for name, binding in bind(template, None, (), explicit).items()}]
        if any(option != found[0] for option in found) or len(found[0]) < len(template.template_parameters):
            remedy = "write the template arguments at the launch"
            raise Obstacle(
                f"the template arguments of `{self.kernel.name}` cannot be deduced", self.launch.span, remedy
            )
        return found[0]

    def in_host_terms(self, text: str, type_: Type | None = None) -> str:
        if type_ and type_.is_arithmetic and not self.is_visible(text):
            return type_.canonical
        if type_ and type_.size and self._is_unknown_to_python(text):
            return f"char[{type_.size}]"
        uses_templates = not set(words(text)).isdisjoint(self.kernel.template_parameters)
        given = self._template_arguments() if uses_templates else {}
        for host in (each.node.function for each in self.launch.instances[:1]):
            given = in_signed_arithmetic(self.program.names(host.unit), host, self.kernel, given)
        return substitute(text, given)

    def _is_unknown_to_python(self, text: str) -> bool:
        """A script cannot name what the CUDA code defines. It gets the value, unless that depends on the script."""
        is_fixed = not self.program.names(self.kernel.unit).is_configurable(text)
        is_fixed = is_fixed and set(words(text)).isdisjoint(self.kernel.template_parameters)
        return is_fixed and self.program.tree.is_python_launch(self.launch.span)

    def is_visible(self, text: str) -> bool:
        """Whether the kernel's macros and constants in `text` mean the same at the launch."""
        if self._is_unknown_to_python(text):
            return False
        kernels = self.program.names(self.kernel.unit)
        units = {instance.node.function.unit for instance in self.launch.instances}
        if not units and self.source.path not in self.kernel.unit.sources:
            return False
        own = " ".join(word for word in free_words(text) if word not in self.kernel.template_parameters)
        if any(declares_type(self.kernel, word) for word in words(own)):
            return False
        hosts = {instance.node.function for instance in self.launch.instances}
        if not text.startswith("::") and any(declares_type(host, word) for host in hosts for word in words(own)):
            return False
        is_in_a_class = any(instance.node.function.is_method for instance in self.launch.instances)
        if (
            is_in_a_class
            and not text.startswith("::")
            and any(word in kernels.qualified or kernels.is_declared_twice(word) for word in words(own))
        ):
            return False  # a member may have the name
        own = "::" * text.startswith("::") + own
        is_late = any(kernels.is_declared(word) and self._is_defined_later(word) for word in words(own))
        return not is_late and all(
            kernels.means_the_same_in(self.program.names(unit), own) for unit in units or [self.kernel.unit]
        )

    def _is_defined_later(self, word: str) -> bool:
        names = self.program.names(self.kernel.unit)
        places = [span for name, span in self.kernel.unit.named_values if name.rpartition("::")[2] == word]
        places += [source.span(macro.name) for source, macro in names.macros.get(word, [])]
        return any(span.path == self.source.path and span.start > self.launch.span.start for span in places)

    def kernel_address(self, added_types: Sequence[str] = ()) -> str:
        """An expression for the very overload and instantiation that is launched, once it has more parameters."""
        text = self.source.slice(self.syntax.kernel)
        arguments = self._template_arguments()
        if len(self.syntax.template_arguments or ()) < len(arguments):
            name = self.source.text[self.syntax.kernel.start : self.launch.span.end]
            text = f"{name}<{', '.join(arguments.values())}>"
        units = {self.kernel.unit, *(instance.node.function.unit for instance in self.launch.instances)}
        own = {self.kernel.symbol, self.kernel.specializes}
        others = [
            declaration
            for unit in units
            for declaration in unit.declarations
            if unit.sources[declaration.name_span.path].slice(declaration.name_span) == self.kernel.name
            and declaration.symbol not in own
            and not (
                declaration.symbol in unit.definitions
                and unit.definitions[declaration.symbol].specializes in own - {None}
            )
        ]
        if not others:
            return text
        spellings = [
            p.type.spelling if self.kernel.template_parameters else p.type.canonical for p in self.kernel.parameters
        ]
        return f"static_cast<void (*)({self.in_host_terms(', '.join([*spellings, *added_types]))})>({text})"
