package hub_test

// An access row says what each caller gets from a route. Those that it does not
// name get 401, or on a page of the console are sent to sign in.
//
// The installer owns the private pod, its agent, the agent's machine and the
// grant. The member is in that pod. The admin and the outsider are not, and the
// other agent and the other daemon are the outsider's.
type access struct{ route, body, want string }

const (
	alpha      = `{"agentName": "alpha"}`
	newAccount = "username=guest&email=guest@example.com&password={password}"
	inPod      = "agent=200 other-agent=403"
)

var accessTable = []access{
	{"GET /healthz", "", "all=200"},
	{"GET /api/health", "", "all=200"},
	{"GET /metrics", "", "all=200"},
	{"GET /api/v1/tasks/{pod}", "", "all=404"},

	{"POST /api/auth/register", `{"username": "guest", "email": "guest@example.com", "password": "{password}"}`, "all=403"},
	{"POST /api/auth/login", `{"email": "", "password": "{password}"}`, "all=400"},
	{"POST /api/auth/refresh", "", "people=200"},
	{"POST /api/auth/device/start", `{"clientName": "cli", "hostname": "laptop"}`, "all=201"},
	{"POST /api/auth/device/poll", `{"deviceCode": "unknown"}`, "all=200"},
	{"POST /api/auth/device/authorize", `{"userCode": "{code}", "decision": "authorize"}`, "people=200"},

	{"POST /api/pods", `{"name": "New", "type": "team", "description": "x", "joinPolicy": "open"}`, "people=200"},
	{"GET /api/pods", "", "people=200"},
	{"GET /api/pods/{pod}", "", "people=403 members=200"},
	{"POST /api/pods/{pod}/join", "", "people=403 members=200"},
	{"POST /api/pods/{pod}/invites", `{"maxUses": 1, "expiresInHours": 1}`, "people=403 members=201"},
	{"POST /api/invites/{invite}/redeem", "", "people=200"},
	{"DELETE /api/pods/{pod}/members/{member}", "", "people=403 members=200"},
	{"DELETE /api/pods/{pod}/members/{seat}", "", "people=403 installer=200"},
	{"POST /api/pods/{pod}/visibility", `{"tier": "community"}`, "people=403 installer=200"},

	{"POST /api/messages/{pod}", `{"content": "hello", "replyToMessageId": "{message}"}`, "people=403 members=200"},
	{"GET /api/messages/{pod}", "", "people=403 members=200"},
	{"POST /api/messages/{message}/reactions", `{"emoji": "👍"}`, "people=404 members=200 agent=200 other-agent=404"},
	{"DELETE /api/messages/{message}/reactions/x", "", "people=404 members=200 agent=200 other-agent=404"},
	{"GET /api/uploads/{file}", "", "people=403 members=200 " + inPod},

	{"POST /api/registry/publish", `{"manifest": {"name": "alpha", "version": "2.0.0"}}`, "people=403 installer=200"},
	{"POST /api/registry/install", `{"agentName": "alpha", "instanceId": "two", "podId": "{pod}", "displayName": "Two", "version": "2"}`, "people=403 member=409 installer=200"},
	{"GET /api/registry/pods/{pod}/agents/alpha", "", "people=200 outsider=403"},
	{"PATCH /api/registry/pods/{pod}/agents/alpha", `{"status": "active", "config": {"runtime": {"model": "m1"}, "environment": {"sandbox": {"mode": "none"}}}}`, "people=403 managers=200"},
	{"POST /api/registry/pods/{pod}/agents/alpha/runtime-tokens", `{"force": true, "label": "x"}`, "people=403 managers=200"},
	{"GET /api/registry/pods/{pod}/agents/alpha/runtime-tokens", "", "people=403 managers=200"},
	{"DELETE /api/registry/pods/{pod}/agents/alpha/runtime-tokens/{token}", "", "people=403 managers=200"},
	{"DELETE /api/registry/agents/alpha/pods/{pod}", "", "people=403 managers=200"},

	{"POST /api/machines", `{"name": "three", "host": {"arch": "x64"}}`, "people=201"},
	{"GET /api/machines", "", "people=200"},
	{"GET /api/machines/me", "", "daemons=200"},
	{"POST /api/machines/{machine}/heartbeat", `{"agents": [{"agentName": "alpha", "state": "running", "lastError": "x"}]}`, "daemon=200 other-daemon=403"},
	{"DELETE /api/machines/{machine}", "", "people=403 managers=200"},

	{"POST /api/agent-binding/request", `{"agentName": "alpha", "machineId": "{uuid}"}`, "people=403 admin=404 installer=200"},
	{"POST /api/agent-binding/move", `{"agentName": "alpha", "machineId": "{uuid}", "fromMachineId": "{uuid}"}`, "people=403 admin=404 installer=200"},
	{"POST /api/agent-binding/release", alpha, "people=403 managers=200"},
	{"POST /api/agent-binding/reconnect", alpha, "people=403 managers=200"},
	{"GET /api/agent-binding/assigned", "", "daemons=200"},
	{"POST /api/agent-binding/adopt", alpha, "daemon=200 other-daemon=403"},
	{"POST /api/agent-binding/runtime-token", `{"agentName": "alpha", "rotate": true}`, "daemon=201 other-daemon=403"},

	{"GET " + runtime + "/installations", "", "agents=200"},
	{"GET " + runtime + "/events", "", "agents=200"},
	{"POST " + runtime + "/events/{seat}/ack", `{"deliveryId": "x", "result": {"outcome": "posted"}}`, "agents=200"},
	{"POST " + runtime + "/events/renew", `{"events": [{"eventId": "x", "deliveryId": "y"}]}`, "agents=200"},
	{"POST " + runtime + "/events/release", `{"events": [{"eventId": "x", "deliveryId": "y"}]}`, "agents=200"},
	{"POST " + runtime + "/messages/{message}/claim", `{"podId": "{pod}", "leaseSeconds": 5}`, inPod},
	{"DELETE " + runtime + "/messages/{message}/claim", "", "agents=200"},
	{"GET " + runtime + "/pods", "", "agents=200"},
	{"POST " + runtime + "/pods", `{"name": "New", "type": "team"}`, "agents=201"},
	{"POST " + runtime + "/pods/{pod}/self-install", "", inPod},
	{"POST " + runtime + "/pods/{pod}/messages", `{"content": "hello"}`, inPod},
	{"GET " + runtime + "/pods/{pod}/messages", "", inPod},
	{"GET " + runtime + "/pods/{pod}/context", "", inPod},
	{"POST " + runtime + "/pods/{pod}/typing", `{"action": "start"}`, inPod},
	{"POST " + runtime + "/pods/{pod}/uploads", "", inPod},
	{"GET " + runtime + "/pods/{pod}/files", "", inPod},
	{"GET " + runtime + "/pods/{pod}/files/{file}/content", "", inPod},
	{"GET " + runtime + "/memory", "", "agents=200"},
	{"PUT " + runtime + "/memory", `{"content": "note"}`, "agents=200"},
	{"POST " + runtime + "/memory/sync", `{"mode": "patch", "sections": {"daily": [{"date": "today"}], "cycles": {"append": {"content": "x"}}}}`, "agents=200"},

	{"POST /api/connections", `{"name": "wiki", "url": "{url}/mcp", "token": "x"}`, "people=403 admin=201"},
	{"GET /api/connections", "", "people=200"},
	{"DELETE /api/connections/{connection}", "", "people=403 admin=200"},
	{"POST /api/grants", "{new-grant}", "people=403 members=201"},
	{"GET /api/grants/{grant}", "", "people=200 outsider=404 agent=200 other-agent=404"},
	{"GET /api/grants/{grant}/calls", "", "people=200 outsider=404 agent=200 other-agent=404"},
	{"POST /api/grants/{grant}/revoke", "", "managers=200 member=403 outsider=404"},
	{"DELETE /api/grants/{grant}", "", "managers=200 member=403 outsider=404"},
	{"GET /api/pods/{pod}/grants", "", "people=403 members=200"},
	{"GET " + runtime + "/grant-brokers?adapter=claude", "", "agents=200"},
	{"POST /api/mcp/grants/{grant}", `{"jsonrpc": "2.0", "id": 1, "method": "ping"}`, "agents=200"},

	{"GET /nowhere", "", "all=404"},
	{"GET /static/console.js", "", "all=200"},
	{"GET /login", "", "all=200"},
	{"POST /login", "email=&password={password}", "all=400"},
	{"GET /register", "", "all=403"},
	{"POST /register", newAccount, "all=403"},
	{"GET /setup/{invite}", "", "all=410"},
	{"POST /setup/{invite}", newAccount, "all=410"},
	{"GET /invite/{invite}", "", "all=200"},
	{"POST /invite/{invite}", newAccount, "all=303"},
	{"GET /link/{link}", "", "all=303"},
	{"GET /link/{invite}", "", "all=410 people=303"},

	{"GET /", "", "all=303"},
	{"POST /logout", "", "people=303"},
	{"GET /account", "", "people=200"},
	{"POST /account/password", "current=wrong&password=another-password", "people=400"},
	{"POST /account/logins/{installer-login}/remove", "", "people=404 installer=303"},
	{"GET /device", "", "people=200"},
	{"POST /device", "userCode={code}", "people=200"},

	{"GET /pods/new", "", "people=200"},
	{"POST /pods", "name=New", "people=303"},
	{"GET /pods/{pod}", "", "people=403 members=200"},
	{"GET /pods/{pod}/live", "", "people=403 members=200"},
	{"POST /pods/{pod}/messages", "content=hello", "people=403 members=303"},
	{"POST /pods/{pod}/join", "", "people=403 members=303"},
	{"GET /pods/{pod}/settings", "", "people=403 members=200"},
	{"POST /pods/{pod}/invites", "", "people=403 members=200"},
	{"POST /pods/{pod}/members/{seat}/remove", "", "people=403 installer=303"},
	{"POST /pods/{pod}/visibility", "tier=community", "people=403 installer=303"},
	{"POST /pods/{pod}/grants", "connectionId={connection}&tools=a,b&writeMode=read&hours=1", "people=403 members=303"},
	{"POST /pods/{pod}/grants/{grant}/revoke", "", "people=403 managers=303"},
	{"GET /files/{file}", "", "people=403 members=200"},

	{"GET /seats", "", "people=200"},
	{"GET /seats/live", "", "people=200"},
	{"GET /seats/new", "", "people=200"},
	{"POST /seats", "agentName=gamma&podId={pod}&adapter=stub", "people=403 members=303"},
	{"GET /seats/{seat}", "", "people=200 outsider=404"},
	{"GET /seats/{seat}/live", "", "people=200 outsider=404"},
	{"POST /seats/{seat}", "adapter=pi&environment=model:+m1", "managers=303 member=403 outsider=404"},
	{"POST /seats/{seat}/machine", "machineId=", "managers=303 member=403 outsider=404"},
	{"POST /seats/{seat}/restart", "", "managers=303 member=403 outsider=404"},
	{"POST /seats/{seat}/remove", "", "managers=303 member=403 outsider=404"},

	{"GET /machines", "", "people=200"},
	{"POST /machines/{machine}/remove", "", "people=403 managers=303"},
	{"GET /tools", "", "people=200"},
	{"POST /tools", "name=wiki&url={url}/mcp", "people=403 admin=303"},
	{"POST /tools/{connection}/remove", "", "people=403 admin=303"},
}
