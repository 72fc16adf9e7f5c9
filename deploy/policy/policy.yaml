# yaml-language-server: $schema=../../docs/policy.schema.json
#
# The policy of the Compose and Kubernetes deployments. Running servers pick up a change.
# Draft a tool's rule with `agent-context policy suggest SAMPLE... --tool NAME`.
tools: {}
