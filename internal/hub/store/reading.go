package store

// MaxUnread is where the counting of unread messages stops.
const MaxUnread = 100

// An Unread is a pod with what one of its members has not seen.
type Unread struct {
	Pod
	Messages, Mentions int
}

// UnreadBy returns the pods that a person is in, oldest first.
func (tx *Tx) UnreadBy(userID string) []Unread {
	return all(tx, func(u *Unread) []any { return append(u.fields(), &u.Messages, &u.Mentions) }, `SELECT p.*,
		(SELECT count(*) FROM (SELECT 1 FROM messages WHERE pod_id = m.pod_id AND id > m.read_to LIMIT $2) AS unread),
		(SELECT count(*) FROM (SELECT 1 FROM mentions WHERE user_id = $1 AND pod_id = m.pod_id AND message_id > m.read_to LIMIT $2) AS named)
		FROM members m JOIN pods p ON p.id = m.pod_id WHERE m.user_id = $1 ORDER BY p.created_at, p.id`, userID, MaxUnread)
}

// MarkRead records that a member has seen a pod up to a message.
func (tx *Tx) MarkRead(podID, userID string, messageID int64) {
	if tx.exec(`UPDATE members SET read_to = $3 WHERE pod_id = $1 AND user_id = $2 AND read_to < $3`, podID, userID, messageID) > 0 {
		tx.Notify(userID)
	}
}

// AddMention records that a message is meant for a person.
func (tx *Tx) AddMention(m Message, userID string) {
	tx.exec(`INSERT INTO mentions VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, m.ID, userID, m.PodID)
}

// LastMessageID returns that of a pod's newest message, or 0.
func (tx *Tx) LastMessageID(podID string) int64 {
	return value[int64](tx, `SELECT id FROM messages WHERE pod_id = $1 ORDER BY id DESC LIMIT 1`, podID)
}

// MessageIDAfter returns the id that follows n of a pod's messages after another id, or 0.
func (tx *Tx) MessageIDAfter(podID string, id int64, n int) int64 {
	return value[int64](tx, `SELECT id FROM messages WHERE pod_id = $1 AND id > $2 ORDER BY id LIMIT 1 OFFSET $3`, podID, id, n)
}

// NextMessageID returns an id above that of every message.
func (tx *Tx) NextMessageID() int64 {
	return value[int64](tx, `SELECT coalesce(max(id), 0) + 1 FROM messages`)
}

// A Search picks messages from one pod or, with none, from a person's pods.
type Search struct {
	PodID, UserID    string
	Pattern          string // for LIKE, in lower case
	FromID, BeforeID int64
	Limit            int
}

// Search returns the newest that match, newest first.
func (tx *Tx) Search(s Search) []Message {
	pods, key := `m.pod_id = $1`, s.PodID
	if s.PodID == "" {
		pods, key = `m.pod_id IN (SELECT pod_id FROM members WHERE user_id = $1)`, s.UserID
	}
	return all(tx, (*Message).fields, selectMessage+`WHERE `+pods+` AND m.id >= $2 AND m.id < $3 AND lower(m.content) LIKE $4 ORDER BY m.id DESC LIMIT $5`,
		key, s.FromID, s.BeforeID, s.Pattern, s.Limit)
}
