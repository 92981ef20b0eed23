"""Declarations for what old toolkits, other compilers and absent libraries provide.

Code gets only those that it needs, as it may use their names for its own.
"""

import re
from collections.abc import Collection

from cuda_refactor.project.source import SourceFile

_REMOVED_FEATURES = {
    "removed_textures.h": re.compile(r"texture(?<![\w:]texture)\s*<\s*[\w:,\s]+>|surface(?<!\wsurface)\s*<\s*void\b"),
    "removed_runtime.h": re.compile(r"cudaThread(?:Synchronize|Exit|[GS]et)"),
    "placement_new.h": re.compile(r"new(?<!\wnew)\s*\("),
    "aligned_malloc.h": re.compile(r"__nv_aligned_device_malloc"),
    "cache_hints.h": re.compile(r"__(?:ld(?:ca|lu)|st(?:wb|cg|cs))\b"),
    "device_heap.h": re.compile(r"using\s+(?:namespace\s+std\b|std\s*::\s*(?:malloc|free)\b)"),
}
_HOST_FUNCTION = re.compile(r"(?:no matching function for call to|to __device__ function) '(?:min|max|rsqrtf?|printf)'")
_HOST_FUNCTIONS = '#include "host_functions.h"'
_CALLS_MIN_OR_MAX = re.compile(r"m(?<![\w:.>]m)(?:in|ax)\s*\(")
_HAS_OWN_MIN_OR_MAX = re.compile(r"using\s+(?:namespace\s+std\b|std\s*::\s*m(?:in|ax)\b)|define\s+m(?:in|ax)\b")
_NAMES_HOST_FUNCTION = re.compile(r"'(?:min|max|rsqrtf?)'|overloaded")
_UNKNOWN_NAME = re.compile(r"(?:unknown type name|use of undeclared identifier) '(\w+)'")
_MISSING_HEADER = re.compile(r"'(.*)' file not found")
_LIBRARY_TYPES = {
    r"windows\.h|windef\.h": {
        "BYTE": "unsigned char",
        "WORD": "unsigned short",
        "DWORD": "unsigned",
        "UINT": "unsigned",
        "BOOL": "int",
        "INT64": "long long",
        "UINT64": "unsigned long long",
    },
    r"opencv.*|cv\.h|highgui\.h": {"uchar": "unsigned char"},
    r"(?:open)?gl/.*": {"GLubyte": "unsigned char", "GLuint": "unsigned", "GLint": "int", "GLfloat": "float"},
    r"mex\.h|matrix\.h": {"mwSize": "size_t", "mwIndex": "size_t"},
    r"jni\.h": {"jint": "int", "jlong": "long long", "jfloat": "float", "jdouble": "double"},
    r"cufft\.h": {"cufftReal": "float", "cufftComplex": "float2", "cufftDoubleComplex": "double2"},
    r"cufft\.h|cublas.*|cusolver.*|cusparse.*": {"cuComplex": "float2", "cuDoubleComplex": "double2"},
}
"""By the header that is missing. Without it, such a name may be the user's own, from a flag."""
_GRID_STRIDE_LOOPS = ("CUDA_KERNEL_LOOP", "CUDA_1D_KERNEL_LOOP")
"""Of Caffe, PyTorch, TensorFlow and MXNet."""
_GRID_STRIDE_LOOP = "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)"
_STANDARD_NAME = re.compile(r"named '(\w+)' in namespace 'std'|undefined template 'std::(?:basic_)?(\w+)")
_STANDARD_HEADERS = {
    "time.h": {"time", "CLOCKS_PER_SEC", "CLOCK_MONOTONIC", "CLOCK_REALTIME"},
    "stdio.h": {"FILE", "stdout", "stderr", "fopen", "scanf"},
    "array": {"std::array"},
    "string": {"std::string"},
    "limits": {"std::numeric_limits"},
    "stdexcept": {"std::runtime_error"},
}
"""Those that nvcc, or an older standard library, includes unasked."""
_MICROSOFT_WORDS = {
    "__int8": "char",
    "__int16": "short",
    "__int32": "int",
    "__int64": "long long",
    "__forceinline": "inline",
    "__stdcall": "",
    "__cdecl": "",
}
_MICROSOFT_WORD = re.compile(rf"(?:{'|'.join(_MICROSOFT_WORDS)})\b")


def headers_for(sources: Collection[SourceFile]) -> list[str]:
    return [name for name, feature in _REMOVED_FEATURES.items() if any(source.has(feature) for source in sources)]


def likely_lines(root: SourceFile, sources: Collection[SourceFile]) -> list[str]:
    """What a first parse would most likely ask for. Having it at once saves the second."""
    on_host = (body for body in root.bodies if body.head_words.isdisjoint(("__device__", "__global__")))
    is_called = root.has(_CALLS_MIN_OR_MAX) and any(
        _CALLS_MIN_OR_MAX.search(root.skim.code, body.start, body.end) for body in on_host
    )
    return [_HOST_FUNCTIONS] if is_called and not any(source.has(_HAS_OWN_MIN_OR_MAX) for source in sources) else []


def are_harmless(errors: Collection[str]) -> bool:
    """Whether the `likely_lines` have caused none of the errors."""
    return not any(map(_NAMES_HOST_FUNCTION.search, errors))


def lines_for(errors: Collection[str], sources: Collection[SourceFile]) -> list[str]:
    """What may mend the errors of a first parse."""
    if not errors:
        return []
    unknown = {match[1] for match in map(_UNKNOWN_NAME.match, errors) if match}
    missing = [match[1].lower() for match in map(_MISSING_HEADER.match, errors) if match]
    absent = [types for header, types in _LIBRARY_TYPES.items() if any(re.fullmatch(header, each) for each in missing)]
    lines = [f"typedef {types[name]} {name};" for types in absent for name in types if name in unknown]
    if any("hip_runtime" in source.text for source in sources):  # HIP has most of CUDA's names, with its own prefix
        lines += [f"#define {name} cuda{name[3:]}" for name in sorted(unknown) if re.match("hip[A-Z]", name)]
    for name in _GRID_STRIDE_LOOPS if missing else ():
        if any(name in source.text for source in sources) and not any(name in dict(s.skim.macros) for s in sources):
            lines.append(f"#define {name}(i, n) {_GRID_STRIDE_LOOP}")
    unknown |= {f"std::{match[1] or match[2]}" for match in map(_STANDARD_NAME.search, errors) if match}
    lines += [f"#include <{header}>" for header, names in _STANDARD_HEADERS.items() if names & unknown]
    spelling = [source for source in sources if source.has(_MICROSOFT_WORD)]
    for word in sorted({word for source in spelling for word in _MICROSOFT_WORD.findall(source.skim.code)}):
        own = re.compile(rf"define\s+{word}\b|typedef[^;]*{word}\s*;")
        if not any(own.search(source.skim.code) for source in sources):
            lines.append(f"#define {word} {_MICROSOFT_WORDS[word]}")
    return lines + [_HOST_FUNCTIONS] * any(map(_HOST_FUNCTION.search, errors))
