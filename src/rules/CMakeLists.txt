sakia_library(rules
  SOURCES
    # Compiling.
    branches.cc bucket_queries.cc chain.cc compiler.cc dialect.cc document.cc expression.cc flat_query.cc flatten.cc
    lexer.cc parser.cc plan.cc program.cc program_builder.cc reporter.cc request_values.cc schema_check.cc
    # Evaluating.
    functions.cc geometry_functions.cc interpreter.cc join.cc json_functions.cc json_tree.cc operators.cc
    resolver.cc row_evaluator.cc time_functions.cc tuples.cc unicode.cc values.cc walk.cc workspace.cc
  PUBLIC sakia_base
  PRIVATE ICU::uc)

if(SAKIA_TESTS)
  find_package(SQLite3 REQUIRED) # The reference that differential_test.cc compares with.
endif()
sakia_test(rules
  SOURCES compile_test.cc differential_test.cc evaluate_test.cc testing.cc
  LIBRARIES sakia_rules SQLite::SQLite3)
sakia_fuzzer(query sakia_rules)
