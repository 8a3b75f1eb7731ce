package agent

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/rawjson"
)

// A Provider is a model API of the operator's choosing, for one seat.
type Provider struct {
	ID, BaseURL string
	KeyFile     string
	API         string          // "openai-chat" (also if empty), "anthropic-messages" or "google"
	Model       string          // the one to use
	Models      json.RawMessage // optional: a list in pi's format, which describes it
}

// CheckProvider returns what the adapter refuses about a provider, if any.
func (a *Adapter) CheckProvider(p *Provider) error {
	switch {
	case p == nil:
		return nil
	case a.Name != "pi":
		return fmt.Errorf("%s takes no provider; leave it out, or choose the pi adapter", a.Name)
	case !isWord(p.ID, "_-"):
		return fmt.Errorf("%q is not a provider's id; use letters, digits, _ and -", printable.Line(p.ID))
	case p.piAPI() == "":
		return fmt.Errorf("%q is not a provider's api; choose openai-chat, anthropic-messages or google", printable.Line(p.API))
	case p.Model == "":
		return fmt.Errorf("the provider %s needs a model; name one", p.ID)
	default:
		return a.Check(Turn{Model: p.Model})
	}
}

func (p *Provider) piAPI() string {
	return map[string]string{
		"": "openai-completions", "openai-chat": "openai-completions",
		"anthropic-messages": "anthropic-messages", "google": "google-generative-ai",
	}[p.API]
}

// bindDeclared makes the provider the only one that pi knows.
func (c *pi) bindDeclared(p *Profile, provider *Provider) error {
	p.hide(provider.KeyFile)
	text, err := jsonfile.Read(provider.KeyFile)
	if err != nil {
		return fmt.Errorf("the key of the provider %s: %w", provider.ID, err)
	}
	key := fixedKey(p.short(provider.KeyFile), string(text))
	if key == nil {
		return fmt.Errorf("%s is empty; put the key of the provider %s in it", provider.KeyFile, provider.ID)
	}
	declared := piProvider{
		entry: rawjson.Object{"api": rawjson.Encode(provider.piAPI()), "apiKey": rawjson.Encode(key.standIn)},
		api:   &api{url: provider.BaseURL, requests: piRequests()},
	}
	models := rawjson.Get[[]rawjson.Object](rawjson.Object{"models": provider.Models}, "models")
	if !slices.ContainsFunc(models, func(m rawjson.Object) bool { return m.Text("id") == provider.Model }) {
		models = append(models, rawjson.Object{"id": rawjson.Encode(provider.Model)})
	}
	for _, model := range models {
		// These would lead to another address, or could be secrets.
		declared.models = append(declared.models, piModel{entry: model.Without("baseUrl", "headers", "apiKey")})
	}
	p.bind(declared.api, key)
	c.providers[provider.ID] = declared
	c.settings["defaultProvider"], c.settings["defaultModel"] = rawjson.Encode(provider.ID), rawjson.Encode(provider.Model)
	return nil
}
