version: v2
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_MESSAGE
    - COMMENT_ENUM
    - COMMENT_ENUM_VALUE
    - COMMENT_FIELD
  # Both services take the same ProcessToolResult stream, so that one can forward it to the other.
  ignore_only:
    RPC_REQUEST_RESPONSE_UNIQUE:
      - agent_context/v1/assembly.proto
      - agent_context/v1/processor.proto
breaking:
  use:
    - FILE
