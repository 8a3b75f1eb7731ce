# The same declaration as v1.json.
version: 1
model: model-1.5
effort: high
workspace:
  path: ~/seats/docs
  seed: [/srv/seed/README.md]
sandbox:
  <<: { mode: read-only, trust: public }
  mode: workspace
  network:
    policy: restricted
    allow-hosts:
      - docs.example
      - "*.cdn.example:443"
  filesystem:
    read-outside: [/srv/café notes]
    write-outside: []
skills:
  claude: [~/skills/review]
mcp:
  - name: notes
    command: [notes-server, --port, 8080]
    args: [""]
    cwd: /srv
    env: { LEVEL: 1.10, QUIET: true }
  - name: grant
    transport: http
    url: ${COMMONLY_API_URL}/api/mcp/grants/grant_1
    headers:
      Authorization: Bearer ${COMMONLY_AGENT_TOKEN}
    byoNamed: false
provider:
  id: local
  baseURL: https://models.example/v1
  keyFile: /srv/key
  api: openai-chat
  models:
    - { id: model-1.5, maxTokens: 4096 }
