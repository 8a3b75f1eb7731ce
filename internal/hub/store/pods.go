package store

import "github.com/usher/usher/internal/protocol/commonly"

// A Pod is a chat room.
type Pod struct {
	ID, Name, Description string
	Type, JoinPolicy      string
	Public                bool
	CreatorID             string // a person or an agent
	OwnerID               string // the creator, or the creating agent's owner
	Created, Updated      Time
}

func (p *Pod) fields() []any {
	return []any{&p.ID, &p.Name, &p.Description, &p.Type, &p.JoinPolicy, &p.Public, &p.CreatorID, &p.OwnerID, &p.Created, &p.Updated}
}

// PutPod adds a pod, or updates the name and the visibility of the one with that id.
func (tx *Tx) PutPod(p Pod) {
	tx.exec(`INSERT INTO pods VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (id) DO UPDATE SET name = $2, description = $3, join_policy = $5, public = $6`,
		p.ID, p.Name, p.Description, p.Type, p.JoinPolicy, p.Public, p.CreatorID, p.OwnerID, p.Created, p.Updated)
	tx.Notify(p.ID)
}

// DeletePod removes a pod with all that is in it.
func (tx *Tx) DeletePod(id string) {
	tx.exec(`DELETE FROM pods WHERE id = $1`, id)
	tx.Notify(id)
	tx.Notify(AnySeat)
}

// Pod returns the pod with that id, or nil.
func (tx *Tx) Pod(id string) *Pod {
	return one(tx, (*Pod).fields, `SELECT * FROM pods WHERE id = $1`, id)
}

// PodsOf returns the pods that a user is in, oldest first.
func (tx *Tx) PodsOf(userID string) []Pod {
	return all(tx, (*Pod).fields, `SELECT p.* FROM members m JOIN pods p ON p.id = m.pod_id WHERE m.user_id = $1 ORDER BY p.created_at, p.id`, userID)
}

// OtherPublicPods returns the most active public pods that a user is not in.
func (tx *Tx) OtherPublicPods(userID string, limit int) []Pod {
	return all(tx, (*Pod).fields, `SELECT * FROM pods p WHERE public AND NOT EXISTS (SELECT 1 FROM members WHERE pod_id = p.id AND user_id = $1)
		ORDER BY updated_at DESC, id LIMIT $2`, userID, limit)
}

// CountPods counts the pods that a person owns.
func (tx *Tx) CountPods(ownerID string) int {
	return value[int](tx, `SELECT count(*) FROM pods WHERE owner_id = $1`, ownerID)
}

// A Wake says which messages reach an agent although they do not mention it.
type Wake string

// The choices.
const (
	WakeNever  Wake = ""
	WakePeople Wake = "people"
	WakeAlways Wake = "always"
)

// A Member is a person's place in a pod, or an agent's installation in it.
type Member struct {
	PodID, UserID, ID string
	Bot, Paused       bool
	Wake              Wake
	Version           string
	Scopes            []string
	Joined            Time
	ReadTo            int64 // the id of the last message that a person has seen

	// These are read from other tables.
	Name   string // for display
	Handle string // what follows the @
}

const selectMember = `SELECT m.pod_id, m.user_id, m.id, m.bot, m.paused, m.wake, m.version, m.scopes, m.joined_at, m.read_to, u.name, coalesce(a.handle, u.name)
	FROM members m JOIN users u ON u.id = m.user_id LEFT JOIN agents a ON a.id = m.user_id `

func (m *Member) fields() []any {
	return []any{&m.PodID, &m.UserID, &m.ID, &m.Bot, &m.Paused, &m.Wake, &m.Version, asJSON{&m.Scopes}, &m.Joined, &m.ReadTo, &m.Name, &m.Handle}
}

// PutMember adds a member, or updates its settings.
func (tx *Tx) PutMember(m Member) {
	tx.exec(`INSERT INTO members (pod_id, user_id, id, bot, paused, wake, version, scopes, joined_at, read_to) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
		ON CONFLICT (pod_id, user_id) DO UPDATE SET paused = $5, wake = $6, scopes = $8`,
		m.PodID, m.UserID, m.ID, m.Bot, m.Paused, string(m.Wake), m.Version, asJSON{m.Scopes}, m.Joined, m.ReadTo)
	tx.memberChanged(m.PodID, m.UserID)
}

// DeleteMember also drops the events that wait for it in that pod.
func (tx *Tx) DeleteMember(podID, userID string) {
	tx.exec(`DELETE FROM members WHERE pod_id = $1 AND user_id = $2`, podID, userID)
	tx.exec(`DELETE FROM events WHERE agent_id = $2 AND closed_at = 0 AND pod_id = $1`, podID, userID)
	tx.memberChanged(podID, userID)
}

func (tx *Tx) memberChanged(podID, userID string) {
	tx.Notify(podID)
	tx.Notify(userID)
	tx.Notify(AnySeat)
	tx.Notify(tx.machineOf(userID))
}

// Member returns a user's place in a pod, or nil.
func (tx *Tx) Member(podID, userID string) *Member {
	return one(tx, (*Member).fields, selectMember+`WHERE m.pod_id = $1 AND m.user_id = $2`, podID, userID)
}

// Members returns those of a pod, in order of joining.
func (tx *Tx) Members(podID string) []Member {
	return all(tx, (*Member).fields, selectMember+`WHERE m.pod_id = $1 ORDER BY m.joined_at, m.bot, m.id`, podID)
}

// CountMembers counts a pod's agents, or its people.
func (tx *Tx) CountMembers(podID string, bots bool) int {
	return value[int](tx, `SELECT count(*) FROM members WHERE pod_id = $1 AND bot = $2`, podID, bots)
}

// Answering returns the agents in a pod that answer to a name: the one with
// that handle, paused or not, or else the active ones of that name or instance.
func (tx *Tx) Answering(podID, name string) []string {
	if ids := column[string](tx, `SELECT user_id FROM members WHERE pod_id = $1 AND user_id IN (SELECT id FROM agents WHERE handle = $2)`, podID, name); len(ids) > 0 {
		return ids
	}
	return column[string](tx, `SELECT user_id FROM members WHERE pod_id = $1 AND NOT paused AND user_id IN (
		SELECT id FROM agents WHERE name = $2 UNION SELECT id FROM agents WHERE instance = $2 AND $2 <> 'default')`, podID, name)
}

// Waking returns the active agents in a pod that have this setting.
func (tx *Tx) Waking(podID string, wake Wake) []string {
	return column[string](tx, `SELECT user_id FROM members WHERE pod_id = $1 AND bot = TRUE AND wake = $2 AND NOT paused`, podID, string(wake))
}

// SetTyping shows a member as at work until the given time.
func (tx *Tx) SetTyping(podID, userID string, until Time) {
	tx.exec(`UPDATE members SET typing_until = $3 WHERE pod_id = $1 AND user_id = $2`, podID, userID, until)
	tx.Notify(podID)
}

// Awaited returns the first agents that are typing in a pod or have an open event there.
func (tx *Tx) Awaited(podID string, limit int) []Agent {
	return all(tx, (*Agent).fields, selectAgent+`WHERE a.id IN (SELECT agent_id FROM events WHERE pod_id = $1 AND closed_at = 0 AND type <> $4
		UNION SELECT user_id FROM members WHERE pod_id = $1 AND typing_until > $2) ORDER BY a.handle LIMIT $3`, podID, tx.Now, limit, commonly.EventUndo)
}

// Working reports whether an agent is typing in a pod or holds one of its events.
func (tx *Tx) Working(podID, agentID string) bool {
	return value[int](tx, `SELECT 1 FROM events WHERE agent_id = $2 AND closed_at = 0 AND pod_id = $1 AND due_at > $3
		UNION SELECT 1 FROM members WHERE pod_id = $1 AND user_id = $2 AND typing_until > $3`, podID, agentID, tx.Now) == 1
}
