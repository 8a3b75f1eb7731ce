package api

import (
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

func routes() []route {
	const (
		runtime   = commonly.RuntimePrefix
		installed = "/api/registry/pods/{pod}/agents/{name}"
	)
	var (
		anyone []store.TokenKind
		user   = []store.TokenKind{store.LoginToken}
		agent  = []store.TokenKind{store.AgentToken}
		daemon = []store.TokenKind{store.DaemonToken}
		either = []store.TokenKind{store.LoginToken, store.AgentToken}
	)
	return []route{
		{"/api/", anyone, noSuchRoute},

		{"POST /api/auth/register", anyone, with(register)},
		{"POST /api/auth/login", anyone, with(login)},
		{"POST /api/auth/refresh", user, refresh},
		{"POST /api/auth/device/start", anyone, with(startDeviceLogin)},
		{"POST /api/auth/device/poll", anyone, with(pollDeviceLogin)},
		{"POST /api/auth/device/authorize", user, with(decideDeviceLogin)},

		{"POST /api/pods", user, with(createPod)},
		{"GET /api/pods", user, listPods},
		{"GET /api/pods/{pod}", user, getPod},
		{"PATCH /api/pods/{pod}", user, with(renamePod)},
		{"DELETE /api/pods/{pod}", user, deletePod},
		{"POST /api/pods/{pod}/join", user, joinPod},
		{"POST /api/pods/{pod}/invites", user, with(invite)},
		{"GET /api/pods/{pod}/invites", user, listInvites},
		{"DELETE /api/pods/{pod}/invites/{id}", user, revokeInvite},
		{"POST /api/invites/{token}/redeem", user, redeem},
		{"DELETE /api/pods/{pod}/members/{user}", user, removeMember},
		{"POST /api/pods/{pod}/visibility", user, with(setVisibility)},

		{"POST /api/messages/{pod}", user, with(postAsUser)},
		{"GET /api/messages/{pod}", user, messagesForUser},
		{"POST /api/messages/{id}/reactions", either, with(addReaction)},
		{"DELETE /api/messages/{id}/reactions/{emoji}", either, removeReaction},
		{"POST /api/pods/{pod}/uploads", user, upload},
		{"GET /api/pods/{pod}/files", user, listFiles},
		{"GET /api/uploads/{file}", either, download},

		{"POST /api/registry/publish", user, with(publish)},
		{"POST /api/registry/install", user, with(install)},
		{"GET " + installed, user, getInstallation},
		{"PATCH " + installed, user, with(patchInstallation)},
		{"POST " + installed + "/runtime-tokens", user, with(mintToken)},
		{"GET " + installed + "/runtime-tokens", user, listTokens},
		{"DELETE " + installed + "/runtime-tokens/{token}", user, revokeToken},
		{"DELETE /api/registry/agents/{name}/pods/{pod}", user, uninstall},

		{"POST /api/machines", user, with(registerMachine)},
		{"GET /api/machines", user, listMachines},
		{"GET /api/machines/me", daemon, ownMachine},
		{"POST /api/machines/{id}/heartbeat", daemon, with(heartbeat)},
		{"DELETE /api/machines/{id}", user, removeMachine},

		{"POST /api/agent-binding/request", user, with(requestBinding)},
		{"POST /api/agent-binding/release", user, with(releaseBinding)},
		{"POST /api/agent-binding/move", user, with(moveBinding)},
		{"POST /api/agent-binding/reconnect", user, with(reconnect)},
		{"GET /api/agent-binding/assigned", daemon, assigned},
		{"POST /api/agent-binding/adopt", daemon, with(adopt)},
		{"POST /api/agent-binding/runtime-token", daemon, with(seatToken)},

		{"GET " + runtime + "/installations", agent, installations},
		{"GET " + runtime + "/events", agent, poll},
		{"POST " + runtime + "/events/{id}/ack", agent, with(ack)},
		{"POST " + runtime + "/events/renew", agent, with(renew)},
		{"POST " + runtime + "/events/release", agent, with(giveBack)},
		{"PUT " + runtime + "/turns/{id}", agent, with(reportTurn)},
		{"GET " + runtime + "/turns/{id}", agent, watchTurn},
		{"POST " + runtime + "/turns/{id}/undo", agent, with(reportUndo)},
		{"PUT " + runtime + "/state", agent, with(reportSeat)},
		{"POST " + runtime + "/messages/{id}/claim", agent, with(claim)},
		{"DELETE " + runtime + "/messages/{id}/claim", agent, releaseClaim},
		{"GET " + runtime + "/pods", agent, podsForAgent},
		{"POST " + runtime + "/pods", agent, with(createPod)},
		{"POST " + runtime + "/pods/{pod}/self-install", agent, selfInstall},
		{"POST " + runtime + "/pods/{pod}/messages", agent, with(postAsAgent)},
		{"GET " + runtime + "/pods/{pod}/messages", agent, messagesForAgent},
		{"GET " + runtime + "/pods/{pod}/context", agent, podContext},
		{"POST " + runtime + "/pods/{pod}/typing", agent, with(typing)},
		{"POST " + runtime + "/pods/{pod}/uploads", agent, upload},
		{"GET " + runtime + "/pods/{pod}/files", agent, listFiles},
		{"GET " + runtime + "/pods/{pod}/files/{file}/content", agent, fileContent},
		{"GET " + runtime + "/memory", agent, getMemory},
		{"PUT " + runtime + "/memory", agent, with(putMemory)},
		{"POST " + runtime + "/memory/sync", agent, with(syncMemory)},

		{"POST /api/connections", user, with(addConnection)},
		{"GET /api/connections", user, listConnections},
		{"DELETE /api/connections/{id}", user, removeConnection},
		{"POST /api/grants", user, with(lend)},
		{"GET /api/grants/{id}", either, getGrant},
		{"GET /api/grants/{id}/calls", either, grantCalls},
		{"POST /api/grants/{id}/revoke", user, revokeGrant},
		{"DELETE /api/grants/{id}", user, revokeGrant},
		{"GET /api/pods/{pod}/grants", user, podGrants},
		{"GET " + runtime + "/grant-brokers", agent, grantBrokers},
		{"/api/mcp/grants/{id}", agent, serveBroker},
	}
}
