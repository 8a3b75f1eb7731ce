package store

import "cmp"

// A TokenKind says what a token opens. No kind stands in for another.
type TokenKind string

// The kinds of token, each with its subject.
const (
	LoginToken   TokenKind = "login"   // a user, on the API
	SessionToken TokenKind = "session" // a user, in the console
	LinkToken    TokenKind = "link"    // a user, to start one session
	SetupToken   TokenKind = "setup"   // none; it makes the first admin
	InviteToken  TokenKind = "invite"  // a pod
	AgentToken   TokenKind = "agent"   // an agent
	DaemonToken  TokenKind = "daemon"  // a machine
)

// A Token is what is kept of a secret.
type Token struct {
	Hash, ID string
	Kind     TokenKind
	Subject  string
	Label    string
	UsesLeft int // 0 if there is no limit
	Created  Time
	Expires  Time
	// Origin is the login from which a renewed login or an agent's token came,
	// or the person who made an invite. It may be empty.
	Origin string
}

// Login returns the id of a person's login, which stays the same when it is renewed.
func (t Token) Login() string { return cmp.Or(t.Origin, t.ID) }

func (t *Token) fields() []any {
	return []any{&t.Hash, &t.ID, &t.Kind, &t.Subject, &t.Label, &t.UsesLeft, &t.Created, &t.Expires, &t.Origin}
}

// AddToken stores a token.
func (tx *Tx) AddToken(t Token) {
	tx.exec(`INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		t.Hash, t.ID, string(t.Kind), t.Subject, t.Label, t.UsesLeft, t.Created, t.Expires, t.Origin)
}

// Token returns the live token of that kind and hash, or nil.
func (tx *Tx) Token(kind TokenKind, hash string) *Token {
	return one(tx, (*Token).fields, `SELECT * FROM tokens WHERE hash = $1 AND kind = $2 AND (expires_at = 0 OR expires_at > $3)`, hash, string(kind), tx.Now)
}

// Tokens returns a subject's live tokens of one kind, newest first.
func (tx *Tx) Tokens(kind TokenKind, subject string) []Token {
	return all(tx, (*Token).fields, `SELECT * FROM tokens WHERE subject = $1 AND kind = $2 AND (expires_at = 0 OR expires_at > $3)
		ORDER BY created_at DESC, id`, subject, string(kind), tx.Now)
}

// UseToken counts one use, and deletes the token after its last.
func (tx *Tx) UseToken(t *Token) {
	tx.exec(`DELETE FROM tokens WHERE id = $1 AND uses_left = 1`, t.ID)
	tx.exec(`UPDATE tokens SET uses_left = uses_left - 1 WHERE id = $1 AND uses_left > 1`, t.ID)
}

// DeleteToken reports whether the subject had that token.
func (tx *Tx) DeleteToken(subject, id string) bool {
	tx.Notify(subject) // a held request checks its token again
	return tx.exec(`DELETE FROM tokens WHERE subject = $1 AND id = $2`, subject, id) > 0
}

// DeleteTokens reports whether the subject had any of that kind.
func (tx *Tx) DeleteTokens(kind TokenKind, subject string) bool {
	tx.Notify(subject)
	if kind == AgentToken {
		tx.exec(`DELETE FROM own_reports WHERE agent_id = $1`, subject) // its holder can no longer correct it
		tx.Notify(AnySeat)
	}
	return tx.exec(`DELETE FROM tokens WHERE subject = $1 AND kind = $2`, subject, string(kind)) > 0
}

// DeleteAgentTokensFrom revokes those that a login has minted.
func (tx *Tx) DeleteAgentTokensFrom(loginID string) {
	for _, agentID := range column[string](tx, `SELECT subject FROM tokens WHERE origin = $1 AND kind = $2`, loginID, string(AgentToken)) {
		tx.DeleteTokens(AgentToken, agentID)
	}
}
