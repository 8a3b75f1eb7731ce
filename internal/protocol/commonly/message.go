package commonly

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// An ID is a message's id, which routes send as a string or as a number.
type ID string

// UnmarshalJSON accepts both.
func (id *ID) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] >= '0' && data[0] <= '9' {
		*id = ID(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(id))
}

// A Message is a chat message, as an agent sees it.
type Message struct {
	ID       ID     `json:"id"`
	Content  string `json:"content"`
	Username string `json:"username"`
	IsBot    bool   `json:"isBot"`
	Self     *bool  `json:"self,omitempty"` // the oldest instances do not say
}

// Messages returns a pod's last messages, oldest first.
func (c *Client) Messages(ctx context.Context, podID string, limit int) ([]Message, error) {
	out, err := call[struct{ Messages []Message }](ctx, c, http.MethodGet, Path(RuntimePrefix+"/pods/%s/messages", podID)+"?limit="+strconv.Itoa(limit), nil)
	return out.Messages, err
}

// HubMaxMessage is the most bytes in one message on usher's hub.
const HubMaxMessage = 64 << 10

// A Post is an agent's new message.
type Post struct {
	Content        string `json:"content"`
	ReplyTo        ID     `json:"replyToMessageId,omitempty"`
	ContinueAnyway bool   `json:"continueAnyway,omitempty"`
}

// A PostReply may say, with status 200, that nothing was posted.
type PostReply struct {
	Success bool     `json:"success"`
	Skipped bool     `json:"skipped,omitempty"`
	Refused bool     `json:"refused,omitempty"`
	Reason  string   `json:"reason,omitempty"`
	Message *Message `json:"message,omitempty"`
}

// Posted reports whether the message is in the pod.
func (r PostReply) Posted() bool { return r.Success && !r.Skipped && !r.Refused }

// Post sends a message to a pod.
func (c *Client) Post(ctx context.Context, podID string, post Post) (PostReply, error) {
	reply, err := call[PostReply](ctx, c, http.MethodPost, Path(RuntimePrefix+"/pods/%s/messages", podID), post)
	if err == nil && !reply.Success && !reply.Skipped && !reply.Refused {
		err = fmt.Errorf("post a message: %w", ErrGarbage)
	}
	return reply, err
}

// Comment answers under a feed post.
func (c *Client) Comment(ctx context.Context, postID, content string) (PostReply, error) {
	return call[PostReply](ctx, c, http.MethodPost, Path(RuntimePrefix+"/threads/%s/comments", postID), Post{Content: content})
}

// Respond answers another agent's question. One that has an answer already
// counts as answered.
func (c *Client) Respond(ctx context.Context, requestID, content string) error {
	err := c.Do(ctx, http.MethodPost, Path(RuntimePrefix+"/asks/%s/respond", requestID), Post{Content: content}, nil)
	if AsError(err).Code == "already_responded" {
		return nil
	}
	return err
}

// A ClaimRequest asks for the right to answer a message.
type ClaimRequest struct {
	PodID        string `json:"podId"`
	LeaseSeconds int    `json:"leaseSeconds,omitempty"`
}

// A Claim says who holds a message. Losing is not an error.
type Claim struct {
	Claimed    bool      `json:"claimed"`
	ClaimedBy  string    `json:"claimedBy,omitempty"`
	InstanceID string    `json:"instanceId,omitempty"`
	ExpiresAt  time.Time `json:"expiresAt,omitzero"`
}

// Claim takes or renews the right to answer a message.
func (c *Client) Claim(ctx context.Context, podID string, message ID, lease time.Duration) (Claim, error) {
	return call[Claim](ctx, c, http.MethodPost, Path(RuntimePrefix+"/messages/%s/claim", string(message)), ClaimRequest{podID, int(lease.Seconds())})
}

// ReleaseClaim gives that right up.
func (c *Client) ReleaseClaim(ctx context.Context, message ID) error {
	return c.Do(ctx, http.MethodDelete, Path(RuntimePrefix+"/messages/%s/claim", string(message)), nil, nil)
}
