package core

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/usher/usher/internal/hub/store"
)

const (
	maxPods       = 2000 // that one person owns
	maxPeople     = 2000 // in one pod
	maxPublicList = 100
)

// The ways to join a pod.
const (
	JoinOpen       = "open"
	JoinInviteOnly = "invite-only"
)

// A Pod is a pod with its members.
type Pod struct {
	store.Pod
	Creator string // a name
	Members []store.Member
	Last    *store.Message // only in a list
}

// Has reports whether a user is a member.
func (p Pod) Has(userID string) bool {
	return slices.ContainsFunc(p.Members, func(m store.Member) bool { return m.UserID == userID })
}

func describe(tx *store.Tx, p store.Pod) Pod {
	creator, _ := found(tx.User(p.CreatorID))
	return Pod{Pod: p, Creator: creator.Name, Members: tx.Members(p.ID)}
}

// Runs reports whether the caller decides who is in a pod and who can see it.
func (c Caller) Runs(p store.Pod) bool { return c.User.Admin || c.User.ID == p.OwnerID }

// memberPod returns a pod that the caller is in. Admins get no more than others.
func memberPod(tx *store.Tx, c Caller, podID string) (store.Pod, error) {
	p, ok := found(tx.Pod(podID))
	m := tx.Member(podID, c.User.ID)
	switch {
	case m != nil && !m.Paused:
		return p, nil
	case c.User.Bot:
		return p, forbidden("not_installed", "This agent is not installed in that pod")
	case !ok:
		return p, notFound("Pod")
	default:
		return p, forbidden("not_a_member", "You are not a member of this pod; ask a member for an invite")
	}
}

// readablePod also lets any person into a public pod.
func readablePod(tx *store.Tx, c Caller, podID string) (store.Pod, error) {
	p, err := memberPod(tx, c, podID)
	if p.Public && !c.User.Bot {
		return p, nil
	}
	return p, err
}

// runPod returns a pod that the caller can read and runs.
func runPod(tx *store.Tx, c Caller, podID, action string) (store.Pod, error) {
	p, err := readablePod(tx, c, podID)
	if err == nil && !c.Runs(p) {
		err = forbidden("not_pod_owner", "Only the pod's owner or an admin can %s", action)
	}
	return p, err
}

// A NewPod asks for a pod.
type NewPod struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Type        string `json:"type"`
	JoinPolicy  string `json:"joinPolicy"`
}

func (n NewPod) check() error {
	switch {
	case strings.TrimSpace(n.Name) == "":
		return refuse(http.StatusBadRequest, "", "Name and type are required").at("name")
	case n.Type == "":
		return refuse(http.StatusBadRequest, "", "Name and type are required").at("type")
	case !slices.Contains([]string{"chat", "team", "study", "games", "agent-ensemble"}, n.Type):
		return Invalid("type", "must be chat, team, study, games or agent-ensemble")
	case n.JoinPolicy != "" && n.JoinPolicy != JoinOpen && n.JoinPolicy != JoinInviteOnly:
		return Invalid("joinPolicy", "must be open or invite-only")
	}
	return checkPodName(n.Name, n.Description)
}

func checkPodName(name, description string) error {
	return cmp.Or(line("name", name, 120), prose("description", description, 4<<10))
}

// CreatePod makes a private pod. An agent's pod belongs to the agent's owner,
// who is in it, so that no pod is out of every person's sight.
func (h *Hub) CreatePod(ctx context.Context, c Caller, n NewPod) (Pod, error) {
	if err := n.check(); err != nil {
		return Pod{}, err
	}
	id := c.newID()
	pod, err := writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Pod, error) {
		if tx.Pod(id) != nil {
			return Pod{}, repeated()
		}
		p := store.Pod{
			ID: id, Name: strings.TrimSpace(n.Name), Description: n.Description, Type: n.Type, JoinPolicy: cmp.Or(n.JoinPolicy, JoinOpen),
			CreatorID: c.User.ID, OwnerID: cmp.Or(c.Agent.OwnerID, c.User.ID), Created: tx.Now, Updated: tx.Now,
		}
		if tx.CountPods(p.OwnerID) >= maxPods {
			return Pod{}, overLimit(maxPods, "pods for one person")
		}
		tx.PutPod(p)
		err := addPerson(tx, p.ID, p.OwnerID)
		if c.User.Bot {
			tx.PutMember(newInstallation(tx, p.ID, c.User.ID))
		}
		return describe(tx, p), err
	})
	pod.ID = id
	return pod, err
}

// Pod returns a pod that the caller may read.
func (h *Hub) Pod(ctx context.Context, c Caller, podID string) (Pod, error) {
	return read(ctx, h, func(tx *store.Tx) (Pod, error) {
		p, err := readablePod(tx, c, podID)
		if err != nil {
			return Pod{}, err
		}
		return describe(tx, p), nil
	})
}

// PodNames returns the pods that the caller is in and, for a person, the
// public ones that they could read as well.
func (h *Hub) PodNames(ctx context.Context, c Caller) (mine, public []store.Pod, err error) {
	err = h.store.Read(ctx, func(tx *store.Tx) error {
		if mine = tx.PodsOf(c.User.ID); !c.User.Bot {
			public = tx.OtherPublicPods(c.User.ID, maxPublicList)
		}
		return nil
	})
	return mine, public, err
}

// Pods returns the pods that the caller is in, each with its last message.
func (h *Hub) Pods(ctx context.Context, c Caller) ([]Pod, error) {
	return read(ctx, h, func(tx *store.Tx) (pods []Pod, err error) {
		for _, p := range tx.PodsOf(c.User.ID) {
			if _, err := memberPod(tx, c, p.ID); err != nil {
				continue // paused there
			}
			pod := describe(tx, p)
			for _, m := range tx.Messages(p.ID, store.Page{Limit: 1}) {
				pod.Last = &m
			}
			pods = append(pods, pod)
		}
		return pods, nil
	})
}

// SetVisibility makes a pod public or private. A join policy may be given too.
func (h *Hub) SetVisibility(ctx context.Context, c Caller, podID string, public bool, joinPolicy string) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		p, err := runPod(tx, c, podID, "change who sees it")
		if err != nil {
			return err
		}
		p.Public, p.JoinPolicy = public, cmp.Or(joinPolicy, p.JoinPolicy)
		tx.PutPod(p)
		return nil
	})
}

// A PodName changes what a pod is called. What it leaves out stays as it is.
type PodName struct {
	Name        *string `json:"name"`
	Description *string `json:"description"`
}

// RenamePod applies one.
func (h *Hub) RenamePod(ctx context.Context, c Caller, podID string, n PodName) (Pod, error) {
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (Pod, error) {
		p, err := runPod(tx, c, podID, "rename it")
		p.Name, p.Description = strings.TrimSpace(*cmp.Or(n.Name, &p.Name)), *cmp.Or(n.Description, &p.Description)
		if err = cmp.Or(err, checkPodName(p.Name, p.Description)); err != nil {
			return Pod{}, err
		}
		tx.PutPod(p)
		return describe(tx, p), nil
	})
}

// DeletePod removes a pod with its messages, files, grants and invites. A seat
// that was in no other pod leaves its machine.
func (h *Hub) DeletePod(ctx context.Context, c Caller, podID string) error {
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		if _, err := runPod(tx, c, podID, "delete it"); err != nil {
			return err
		}
		for _, a := range tx.AgentsIn(podID) {
			uninstall(tx, podID, a)
		}
		tx.DeleteTokens(store.InviteToken, podID)
		tx.DeletePod(podID)
		return nil
	})
}
