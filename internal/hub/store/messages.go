package store

import (
	"cmp"
	"math"
	"slices"
)

// A Message is one line of a pod's chat.
type Message struct {
	ID            int64
	PodID, UserID string
	Content       string
	ReplyTo       int64 // 0 if it answers none
	Created       Time

	// These are read from the author.
	Author string
	Bot    bool
}

const selectMessage = `SELECT m.id, m.pod_id, m.user_id, m.content, m.reply_to, m.created_at, u.name, u.bot FROM messages m JOIN users u ON u.id = m.user_id `

func (m *Message) fields() []any {
	return []any{&m.ID, &m.PodID, &m.UserID, &m.Content, &m.ReplyTo, &m.Created, &m.Author, &m.Bot}
}

// AddMessage stores a message and returns its id.
func (tx *Tx) AddMessage(m Message) int64 {
	tx.Notify(m.PodID)
	tx.exec(`UPDATE pods SET updated_at = $2 WHERE id = $1`, m.PodID, m.Created)
	return value[int64](tx, `INSERT INTO messages (pod_id, user_id, content, reply_to, created_at) VALUES ($1, $2, $3, $4, $5) RETURNING id`,
		m.PodID, m.UserID, m.Content, m.ReplyTo, m.Created)
}

// Message returns the message with that id, or nil.
func (tx *Tx) Message(id int64) *Message {
	return one(tx, (*Message).fields, selectMessage+`WHERE m.id = $1`, id)
}

// A Page picks the last Limit messages before an id and a time, if those are set.
type Page struct {
	Limit    int
	BeforeID int64
	Before   Time
}

// Messages returns a page of a pod's messages, oldest first.
func (tx *Tx) Messages(podID string, p Page) []Message {
	list := all(tx, (*Message).fields, selectMessage+`WHERE m.pod_id = $1 AND m.id < $2 AND m.created_at < $3 ORDER BY m.id DESC LIMIT $4`,
		podID, cmp.Or(p.BeforeID, math.MaxInt64), cmp.Or(p.Before, math.MaxInt64), p.Limit)
	slices.Reverse(list)
	return list
}

// Repeated returns the newest of an author's last messages in a pod that has
// the same text and is newer than since, or nil.
func (tx *Tx) Repeated(m Message, since Time) *Message {
	return one(tx, (*Message).fields, selectMessage+`WHERE m.id IN (SELECT id FROM messages WHERE user_id = $1 AND pod_id = $2 ORDER BY id DESC LIMIT 20)
		AND m.content = $3 AND m.created_at > $4 ORDER BY m.id DESC LIMIT 1`, m.UserID, m.PodID, m.Content, since)
}

// PersonSpokeAfter reports whether a person has posted in a pod after a message.
func (tx *Tx) PersonSpokeAfter(m *Message) bool {
	return value[int](tx, `SELECT 1 FROM messages m JOIN users u ON u.id = m.user_id WHERE m.pod_id = $1 AND m.id > $2 AND NOT u.bot LIMIT 1`, m.PodID, m.ID) == 1
}

// A Reaction is one user's emoji on a message.
type Reaction struct {
	MessageID           int64
	Emoji, UserID, Name string
}

// React adds a reaction, or removes it.
func (tx *Tx) React(m *Message, userID, emoji string, add bool) {
	query := `DELETE FROM reactions WHERE message_id = $1 AND user_id = $2 AND emoji = $3`
	if add {
		query = `INSERT INTO reactions VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`
	}
	tx.exec(query, m.ID, userID, emoji)
	tx.Notify(m.PodID)
}

// Reactions returns those on a pod's messages from one id to another.
func (tx *Tx) Reactions(podID string, first, last int64) []Reaction {
	return all(tx, func(r *Reaction) []any { return []any{&r.MessageID, &r.Emoji, &r.UserID, &r.Name} },
		`SELECT r.message_id, r.emoji, r.user_id, u.name FROM reactions r JOIN messages m ON m.id = r.message_id JOIN users u ON u.id = r.user_id
		WHERE m.pod_id = $1 AND r.message_id BETWEEN $2 AND $3 ORDER BY r.message_id, r.emoji, u.name`, podID, first, last)
}

// Claim gives an agent the right to answer a message until the given time,
// unless another holds it. It returns the holder either way.
func (tx *Tx) Claim(messageID int64, agentID string, until Time) (holder string, expires Time) {
	tx.exec(`INSERT INTO claims VALUES ($1, $2, $3) ON CONFLICT (message_id) DO UPDATE SET agent_id = $2, expires_at = $3
		WHERE claims.agent_id = $2 OR claims.expires_at <= $4`, messageID, agentID, until, tx.Now)
	one(tx, func(*struct{}) []any { return []any{&holder, &expires} }, `SELECT agent_id, expires_at FROM claims WHERE message_id = $1`, messageID)
	return holder, expires
}

// ReleaseClaim reports whether the agent held the message.
func (tx *Tx) ReleaseClaim(messageID int64, agentID string) bool {
	return tx.exec(`DELETE FROM claims WHERE message_id = $1 AND agent_id = $2`, messageID, agentID) > 0
}
