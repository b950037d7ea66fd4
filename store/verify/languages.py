"""The languages that are read with a grammar. A new one is a row here, and its wheel.

A row's query is in tree-sitter's query language, and says what nodes are by what it captures:

- A definition: `@function`, `@type`, `@enum`, `@variant`, `@module`, `@binding`, `@field`,
  `@parameter` or `@key`. Its `@name` and `@value` need capturing only where the grammar has no
  field for them. Where two patterns match one name, the earlier wins.
- `@package` is a module that lasts to the end of the file. `@extension` adds to a type that is
  defined elsewhere, and `@owner` is the type of a method that stands outside it.
- `@enumerated` is a constant that becomes a variant if its type is the file's own.
- `@comment`, `@string`, and `@code` within a string.
- `@closure` is a function without a name, and `@list` a list that may hold literals.
- `@switch` and its `@arm`s, among which a program may pick its subcommand.
- `@block` and `@decorated` are for what the hash of a body would otherwise miss.
"""

import re
from typing import NamedTuple


class Language(NamedTuple):
    name: str
    files: str  # Extensions, and whole names, in lower case.
    grammar: str  # The module `tree_sitter_<this>`, and after a colon its function.
    query: str
    programs: str = ""  # A pattern for what a `#!` line names.


_PYTHON = r"""
(comment) @comment (expression_statement . (string) @comment .) (string) @string
(interpolation) @code (lambda) @closure (block) @block (decorated_definition) @decorated
[(list) (tuple) (set)] @list (match_statement) @switch (case_clause) @arm
(class_definition superclasses: (_) @_base (#match? @_base "Enum\\b|Flag\\b")) @enum
(class_definition superclasses: (_) @_base (#match? @_base "Enum\\b|Flag\\b")
  body: (block (expression_statement (assignment left: (identifier) right: (_)) @variant)))
[(class_definition) (type_alias_statement)] @type (function_definition) @function
(assignment left: [(identifier) (attribute)]) @binding
[(default_parameter) (typed_default_parameter)] @parameter (pair) @key
"""
_ECMASCRIPT = r"""
(comment) @comment [(string) (template_string) (regex)] @string (template_substitution) @code
[(arrow_function) (function_expression) (generator_function)] @closure (array) @list
(switch_statement) @switch (switch_case) @arm (class_declaration) @type
[(function_declaration) (generator_function_declaration) (method_definition)] @function
(variable_declarator name: (identifier)) @binding
(assignment_expression left: (member_expression)) @binding
[(assignment_pattern) (object_assignment_pattern)] @parameter
(pair) @key (object (shorthand_property_identifier) @name @key)
"""
_JAVASCRIPT = _ECMASCRIPT + "(jsx_text) @string (field_definition property: (_) @name) @field"
_TYPESCRIPT = (
    _ECMASCRIPT
    + r"""
(enum_declaration) @enum (enum_assignment) @variant (enum_body name: (_) @name @variant)
[(abstract_class_declaration) (interface_declaration) (type_alias_declaration)] @type
[(function_signature) (method_signature) (abstract_method_signature)] @function
[(public_field_definition) (property_signature)] @field (internal_module) @module
(required_parameter pattern: (identifier) @name value: (_)) @parameter
"""
)
_GO = r"""
(comment) @comment [(interpreted_string_literal) (raw_string_literal) (rune_literal)] @string
(func_literal) @closure (composite_literal type: [(slice_type) (implicit_length_array_type)]) @list
(expression_switch_statement) @switch (expression_case) @arm
(package_clause (_) @name) @package [(type_spec) (type_alias)] @type
(method_declaration receiver: (_ (parameter_declaration type: (_) @owner))) @function
[(function_declaration) (method_elem)] @function
(const_spec (identifier) @name) @enumerated (var_spec (identifier) @name) @binding
(short_var_declaration left: (_ . (identifier) @name .)) @binding
(field_declaration (field_identifier) @name) @field (keyed_element) @key
"""
_RUST = r"""
[(line_comment) (block_comment)] @comment (closure_expression) @closure (array_expression) @list
[(string_literal) (raw_string_literal) (char_literal)] @string
(match_expression) @switch (match_arm) @arm (enum_item) @enum (enum_variant) @variant
[(struct_item) (union_item) (trait_item) (type_item)] @type (mod_item) @module
[(function_item) (function_signature_item) (macro_definition)] @function
(impl_item type: (_) @name) @extension [(const_item) (static_item)] @binding
(let_declaration pattern: (identifier) @name) @binding
(field_declaration) @field (field_initializer field: (_) @name) @key
"""
_JAVA = r"""
[(line_comment) (block_comment)] @comment [(string_literal) (character_literal)] @string
[(lambda_expression) (static_initializer)] @closure (array_initializer) @list
(switch_expression) @switch [(switch_block_statement_group) (switch_rule)] @arm
(package_declaration [(identifier) (scoped_identifier)] @name) @package
(enum_declaration) @enum (enum_constant) @variant
[(class_declaration) (interface_declaration) (record_declaration) (annotation_type_declaration)]
  @type
[(method_declaration) (constructor_declaration) (annotation_type_element_declaration)] @function
(variable_declarator) @binding (record_declaration parameters: (_ (formal_parameter) @field))
"""
_KOTLIN = r"""
[(line_comment) (block_comment)] @comment (interpolation) @code
[(string_literal) (multiline_string_literal) (character_literal)] @string
[(lambda_literal) (anonymous_function) (anonymous_initializer)] @closure
(when_expression) @switch (when_entry) @arm (package_header (qualified_identifier) @name) @package
(class_declaration (enum_class_body)) @enum (enum_entry (identifier) @name) @variant
[(class_declaration) (object_declaration)] @type (type_alias type: (_) @name) @type
(function_declaration) @function (class_parameter (identifier) @name . [(type) ":"]) @field
(property_declaration (variable_declaration (identifier) @name)) @binding
(function_value_parameters (parameter (identifier) @name) @parameter . "=" . (_) @value)
"""
_C_SHARP = r"""
(comment) @comment (interpolation) @code
[(string_literal) (verbatim_string_literal) (raw_string_literal) (character_literal)
 (interpolated_string_expression)] @string
[(lambda_expression) (anonymous_method_expression) (accessor_declaration)] @closure
[(initializer_expression) (collection_expression)] @list
[(switch_statement) (switch_expression)] @switch [(switch_section) (switch_expression_arm)] @arm
(file_scoped_namespace_declaration) @package (namespace_declaration) @module
(enum_declaration) @enum (enum_member_declaration) @variant
[(class_declaration) (struct_declaration) (interface_declaration) (record_declaration)
 (delegate_declaration)] @type
[(method_declaration) (constructor_declaration) (local_function_statement)] @function
(variable_declarator) @binding (property_declaration) @field
(record_declaration (parameter_list (parameter) @field)) (parameter "=") @parameter
(initializer_expression (assignment_expression) @key)
"""
_SWIFT = r"""
[(comment) (multiline_comment)] @comment (interpolated_expression) @code
[(line_string_literal) (multi_line_string_literal) (raw_string_literal)] @string
[(lambda_literal) (computed_property)] @closure (array_literal) @list
(switch_statement) @switch (switch_entry) @arm
(class_declaration "extension") @extension (class_declaration (enum_class_body)) @enum
(enum_entry (simple_identifier) @name @variant . "=" . (_) @value)
(enum_entry name: (simple_identifier) @name @variant)
[(class_declaration) (protocol_declaration) (typealias_declaration)] @type
[(function_declaration) (protocol_function_declaration)] @function
(init_declaration "init" @name) @function
(property_declaration (pattern (simple_identifier) @name)) @binding
(protocol_property_declaration (pattern (simple_identifier) @name)) @field
((parameter name: (simple_identifier) @name) @parameter . "=" . _ @value)
"""
_RUBY = r"""
(comment) @comment [(string) (bare_string) (heredoc_body) (regex)] @string (interpolation) @code
(lambda) @closure [(array) (string_array) (symbol_array)] @list (case) @switch (when) @arm
(module) @module (class) @type [(method) (singleton_method)] @function
(call method: (identifier) @_m arguments: (_ (simple_symbol) @name @field)
  (#match? @_m "^attr_(reader|writer|accessor)$"))
(call method: (identifier) @_m arguments: (_ . (simple_symbol) @name)
  (#match? @_m "^(scope|has_one|has_many|belongs_to|define_method|alias_method)$")) @function
(assignment left: [(constant) (instance_variable) (class_variable) (call)]) @binding
(optional_parameter) @parameter (keyword_parameter value: (_)) @parameter (pair) @key
"""
_PHP = r"""
(comment) @comment [(string) (encapsed_string) (heredoc) (nowdoc) (text)] @string
[(anonymous_function) (arrow_function)] @closure (array_creation_expression) @list
[(switch_statement) (match_expression)] @switch
[(case_statement) (match_conditional_expression)] @arm
(namespace_definition name: (_)) @package (enum_declaration) @enum (enum_case) @variant
[(class_declaration) (interface_declaration) (trait_declaration)] @type
[(function_definition) (method_declaration)] @function (const_element . (name) @name) @binding
(function_call_expression function: (name) @_f (#eq? @_f "define")
  arguments: (_ . (argument (string) @name) . (argument) @value)) @binding
(assignment_expression left: [(variable_name) (member_access_expression)]) @binding
(property_element) @field (property_promotion_parameter) @field
(simple_parameter default_value: (_)) @parameter
(array_element_initializer . (_) @name "=>" (_) @value) @key
"""
_C = r"""
(comment) @comment [(string_literal) (char_literal) (system_lib_string)] @string
(initializer_list) @list (switch_statement) @switch (case_statement) @arm
(preproc_def) @binding (preproc_function_def) @function
(enum_specifier name: (_) body: (_)) @enum (enumerator) @variant
(type_definition type: (enum_specifier !name body: (_)) declarator: (_) @name) @enum
[(struct_specifier name: (_) body: (_)) (union_specifier name: (_) body: (_))] @type
(type_definition declarator: (_) @name) @type (function_definition declarator: (_) @name) @function
(declaration declarator: (init_declarator declarator: (_) @name) @binding)
(declaration declarator: (_) @name) @binding (field_declaration declarator: (_) @name) @field
(initializer_pair designator: (field_designator (_) @name)) @key
"""
_CPP = (
    _C
    + r"""
(raw_string_literal) @string (lambda_expression) @closure (namespace_definition name: (_)) @module
[(class_specifier name: (_) body: (_)) (alias_declaration) (concept_definition)] @type
(optional_parameter_declaration declarator: (_) @name) @parameter
"""
)
_ELIXIR = r"""
(comment) @comment [(string) (charlist) (sigil)] @string (interpolation) @code
(unary_operator operand: (call target: (identifier) @_a) (#match? @_a "^(module|type)?doc$"))
  @comment
(anonymous_function) @closure [(list) (sigil)] @list (stab_clause) @arm
(call target: (identifier) @_c (#eq? @_c "case")) @switch
(call target: (identifier) @_d (arguments . (alias) @name)
  (#match? @_d "^def(module|protocol)$")) @module
(call target: (identifier) @_d (#match? @_d "^def(p|n|np|macrop?|guardp?|delegate)?$")
  (arguments . [(identifier) @name (call target: (identifier) @name)
                (binary_operator left: (call target: (identifier) @name))] @head)) @function
(call target: (identifier) @_d (#eq? @_d "defstruct") (arguments
  [(list (atom) @name @field) (list (keywords (pair) @field)) (keywords (pair) @field)]))
(unary_operator operand: (call target: (identifier) @_a (#match? @_a "^(typep?|opaque)$")
  (arguments (binary_operator left: (identifier) @name right: (_) @value)))) @type
(unary_operator operand: (call target: (identifier) @_a (#match? @_a "^(macro)?callback$")
  (arguments (binary_operator left: (call target: (identifier) @name))))) @function
(unary_operator operator: "@" operand: (call target: (identifier) @name (arguments . (_) @value))
  (#not-match? @name "^(\\w*doc|spec|impl|typep?|opaque|\\w*callback|behaviour|derive)$")) @binding
(binary_operator left: (identifier) @name operator: "\\\\") @parameter
(pair key: (_) @name (#not-match? @name "^(do|else):")) @key
"""
_LUA = r"""
(comment) @comment (string) @string (function_definition) @closure (table_constructor) @list
(function_declaration) @function (field name: (_)) @key
(assignment_statement (variable_list . (_) @name .) (expression_list) @value) @binding
"""
_SHELL = r"""
(comment) @comment [(string) (raw_string) (ansi_c_string) (heredoc_body)] @string
[(expansion) (simple_expansion) (command_substitution)] @code (array) @list
(case_statement) @switch (case_item) @arm
(function_definition) @function (variable_assignment) @binding
"""
_JSON = "(comment) @comment (string) @string (array) @list (pair) @key"
_YAML = r"""
(comment) @comment [(double_quote_scalar) (single_quote_scalar) (block_scalar)] @string
[(block_sequence) (flow_sequence)] @list [(block_mapping_pair) (flow_pair)] @key
"""
_TOML = r"""
(comment) @comment (string) @string (array) @list (pair . (_) @name) @key
(table . (_) @name) @key (table_array_element . (_) @name) @key
"""

LANGUAGES = (
    Language("python", "py pyi pyw", "python", _PYTHON, r"python[\d.]*|uv"),
    Language("javascript", "js jsx mjs cjs", "javascript", _JAVASCRIPT, "node"),
    Language("typescript", "ts mts cts", "typescript:language_typescript", _TYPESCRIPT, "bun|deno"),
    Language("tsx", "tsx", "typescript:language_tsx", _TYPESCRIPT + "(jsx_text) @string"),
    Language("go", "go", "go", _GO),
    Language("rust", "rs", "rust", _RUST),
    Language("java", "java", "java", _JAVA),
    Language("kotlin", "kt kts", "kotlin", _KOTLIN),
    Language("c#", "cs csx", "c_sharp", _C_SHARP),
    Language("swift", "swift", "swift", _SWIFT),
    Language("ruby", "rb rake gemspec ru thor gemfile rakefile brewfile", "ruby", _RUBY, "ruby"),
    Language("php", "php", "php:language_php", _PHP, "php"),
    Language("c", "c", "c", _C),
    Language("c++", "h hh hpp hxx cc cpp cxx ino", "cpp", _CPP),
    Language("elixir", "ex exs", "elixir", _ELIXIR, "elixir"),
    Language("lua", "lua rockspec", "lua", _LUA, r"lua[\d.]*|luajit"),
    Language("shell", "sh bash zsh bats envrc", "bash", _SHELL, "(?:ba|da|k|z)?sh"),
    Language("json", "json jsonc", "json", _JSON),
    Language("yaml", "yaml yml", "yaml", _YAML),
    Language("toml", "toml pipfile", "toml", _TOML),
)
_BY_NAME = {name: language for language in LANGUAGES for name in language.files.split()}


def language_of(path: str) -> str:
    """A language's name, or else the extension. With the bytes, it settles a file's facts."""
    name = path.rpartition("/")[2].lower()
    ending = "env" if name.startswith(".env.") else name.rpartition(".")[2]
    return _BY_NAME[ending].name if ending in _BY_NAME else f".{ending}"


def find_language(name: str, text: str) -> Language | None:
    """The row that `language_of` named, or else the one for the text's `#!` line."""
    words = re.split(r"[\s/]", text[:200].partition("\n")[0]) if text.startswith("#!") else []
    named = (row for row in LANGUAGES if row.name == name)
    run = (row for row in LANGUAGES for word in words if word and re.fullmatch(row.programs, word))
    return next(named, None) or next(run, None)
