package core

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
)

// BrokerName names the MCP server through which an agent uses a grant.
const BrokerName = "commonly-grant-broker"

// Assigned returns the calling machine's seats. Given the revision that the
// daemon has, it waits for the list to differ.
func (h *Hub) Assigned(ctx context.Context, c Caller, revision string, wait time.Duration) (list commonly.Assigned, err error) {
	defer h.attend(ctx, c.Machine)()
	err = h.Hold(ctx, c, wait, []string{c.Machine.ID}, func() (bool, store.Time, error) {
		var grants podGrants
		err := h.store.Read(ctx, c.checked(func(tx *store.Tx) (err error) {
			list.Agents, err = assignedRows(tx, c.Machine.ID, &grants)
			return err
		}))
		if err != nil {
			return false, 0, err
		}
		list.Revision, err = revisionOf(list.Agents)
		return list.Revision != revision, grants.firstExpiry, err
	})
	return list, err
}

// attend notes that a daemon is asking for its seats. The function that it
// returns notes its leaving, if the request broke off: that is all that the
// hub hears of a daemon that is killed. A failure costs only that knowledge,
// and must not keep a daemon from its list when the disk is full.
func (h *Hub) attend(ctx context.Context, m store.Machine) (leave func()) {
	pollID := store.NewID()
	_ = h.store.Lease(ctx, func(tx *store.Tx) error {
		tx.BeginPoll(m.ID, pollID)
		return nil
	})
	return func() {
		if ctx.Err() == nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = h.store.Lease(ctx, func(tx *store.Tx) error {
			tx.MarkGone(m.ID, pollID)
			return nil
		})
	}
}

// revisionOf leaves out the rows' states, or a daemon would fetch the whole list
// again for each seat that it adopts. Undoing an adoption still shows, in the
// row's time to reconnect.
func revisionOf(rows []commonly.Row) (string, error) {
	sum := sha256.New()
	out := json.NewEncoder(sum)
	for _, row := range rows {
		row.State = ""
		if err := out.Encode(row); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:12]), nil
}

func assignedRows(tx *store.Tx, machineID string, grants *podGrants) ([]commonly.Row, error) {
	rows, pods := []commonly.Row{}, tx.ActivePodsOn(machineID)
	for _, a := range tx.AgentsOn(machineID) {
		row := commonly.Row{Identity: a.Identity, State: commonly.RowRequested, PodIDs: pods[a.ID], Environment: json.RawMessage(a.Environment), ReconnectRequestedAt: a.Reconnect.UTC()}
		if len(row.PodIDs) == 0 {
			continue
		}
		if a.Bound {
			row.State = commonly.RowBound
		}
		if a.Runtime != (commonly.Runtime{}) {
			row.Runtime = &a.Runtime
		}
		if held := grants.heldBy(tx, a.ID, row.PodIDs); len(held) > 0 && takesServers(a) {
			env := new(environment.Environment)
			if a.Environment != "" {
				if err := json.Unmarshal(row.Environment, env); err != nil {
					return nil, err
				}
			}
			env.MCP = withBrokers(env.MCP, held)
			row.Environment = env.JSON()
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// takesServers is false of the stub, which runs no model.
func takesServers(a store.Agent) bool { return a.Runtime.Adapter != "stub" }

// podGrants reads each pod's live grants once.
type podGrants struct {
	byPod       map[string][]store.Grant
	firstExpiry store.Time // of those that were held
}

func (p *podGrants) heldBy(tx *store.Tx, agentID string, podIDs []string) (held []store.Grant) {
	if p.byPod == nil {
		p.byPod = make(map[string][]store.Grant)
	}
	for _, podID := range podIDs {
		if _, ok := p.byPod[podID]; !ok {
			p.byPod[podID] = tx.LiveGrants(podID)
		}
		for _, g := range p.byPod[podID] {
			if !slices.Contains(g.Audience, agentID) {
				continue
			}
			if held = append(held, g); p.firstExpiry == 0 || g.Expires < p.firstExpiry {
				p.firstExpiry = g.Expires
			}
		}
	}
	return held
}

// withBrokers appends an entry for each grant. It leaves room for the shipped
// entry, so that no number of grants gets a seat's declaration refused.
func withBrokers(servers []environment.Server, grants []store.Grant) []environment.Server {
	for _, g := range grants {
		if len(servers) >= environment.MaxServers-1 {
			break
		}
		name := BrokerName
		if slices.ContainsFunc(servers, func(s environment.Server) bool { return s.Name == name }) {
			name += "-" + g.ID
		}
		servers = append(servers, environment.Server{
			Name: name, Transport: environment.HTTP, URL: "${" + environment.VarAPIURL + "}/api/mcp/grants/" + g.ID,
			Headers: map[string]string{"Authorization": "Bearer ${" + environment.VarAgentToken + "}"},
		})
	}
	return servers
}

// Brokers returns the entries for the grants that the calling agent holds.
func (h *Hub) Brokers(ctx context.Context, c Caller) ([]environment.Server, error) {
	installed, err := h.Installed(ctx, c)
	if err != nil {
		return nil, err
	}
	return read(ctx, h, func(tx *store.Tx) ([]environment.Server, error) {
		var podIDs []string
		for _, in := range installed {
			podIDs = append(podIDs, in.Pod.ID)
		}
		return withBrokers([]environment.Server{}, new(podGrants).heldBy(tx, c.User.ID, podIDs)), nil
	})
}
