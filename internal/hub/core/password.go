package core

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"

	"github.com/usher/usher/internal/hub/fair"
)

// hashPrefix names the algorithm and its costs, in the PHC string format.
const hashPrefix = "$argon2id$v=19$m=19456,t=2,p=1$"

func checkPassword(password string) error {
	const shortest, longest = 8, 1024
	if utf8.RuneCountInString(password) < shortest || len(password) > longest {
		return Invalid("password", "must have %d to %d characters", shortest, longest)
	}
	return nil
}

func (h *Hub) hashPassword(ctx context.Context, remote, password string) (string, error) {
	salt := make([]byte, 16)
	rand.Read(salt)
	return h.hashWithSalt(ctx, remote, password, salt)
}

// hashWithSalt lets each peer have one hash in the shared queue, so that a peer
// with many logins under way is not ahead of all others.
func (h *Hub) hashWithSalt(ctx context.Context, remote, password string, salt []byte) (string, error) {
	var key []byte
	err := h.queues.logins.Do(ctx, fair.Peer(remote), func() error {
		return h.queues.hashes.Do(ctx, everyone, func() error {
			key = argon2.IDKey([]byte(password), salt, 2, 19456, 1, 32)
			return nil
		})
	})
	if err != nil {
		return "", err
	}
	return hashPrefix + base64.RawStdEncoding.EncodeToString(salt) + "$" + base64.RawStdEncoding.EncodeToString(key), nil
}

// passwordMatches takes as long for an empty hash, which nothing matches, so
// that its time does not tell which accounts exist.
func (h *Hub) passwordMatches(ctx context.Context, remote, password, hash string) (bool, error) {
	encoded, _, _ := strings.Cut(strings.TrimPrefix(hash, hashPrefix), "$")
	salt, _ := base64.RawStdEncoding.DecodeString(encoded) // a damaged one will not match
	again, err := h.hashWithSalt(ctx, remote, password, salt)
	return err == nil && subtle.ConstantTimeCompare([]byte(again), []byte(hash)) == 1, err
}
