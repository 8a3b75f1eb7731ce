package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sys/dirs"
)

// A cloudPlatform serves Claude in place of Anthropic.
type cloudPlatform struct {
	name string
	id   string // as in CLAUDE_CODE_USE_BEDROCK and ANTHROPIC_BEDROCK_BASE_URL
	// keys are variables whose values are sent as they are, and so can be swapped.
	keys []string
	// identities are variables for credentials that a client signs with or
	// exchanges, and so must hold.
	identities []string
	options    []string // variables that hold no secret, or their common start
	apis       []*api   // the model API first; none if usher does not know it
}

func (c cloudPlatform) switchName() string { return "CLAUDE_CODE_USE_" + c.id }

// skipName is the variable by which a gateway takes the platform's place.
func (c cloudPlatform) skipName() string { return "CLAUDE_CODE_SKIP_" + c.id + "_AUTH" }

func (c cloudPlatform) urlName() string { return "ANTHROPIC_" + c.id + "_BASE_URL" }

func (c cloudPlatform) isOption(name string) bool {
	return name == c.switchName() || name == c.skipName() ||
		slices.ContainsFunc(c.options, func(option string) bool { return strings.HasPrefix(name, option) })
}

func awsIdentities() []string {
	return []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"}
}

func cloudPlatforms(env dirs.Environ) []cloudPlatform {
	aws := cmp.Or(env.Get("AWS_REGION"), env.Get("AWS_DEFAULT_REGION"), "us-east-1") + ".amazonaws.com"
	google := strings.TrimPrefix(cmp.Or(env.Get("CLOUD_ML_REGION"), "us-east5")+"-aiplatform.googleapis.com", "global-")
	googleIdentities := []string{"GOOGLE_APPLICATION_CREDENTIALS"}
	return []cloudPlatform{
		{
			name: "Amazon Bedrock", id: "BEDROCK", keys: []string{"AWS_BEARER_TOKEN_BEDROCK"}, identities: awsIdentities(),
			options: []string{"AWS_REGION", "AWS_DEFAULT_REGION", "ANTHROPIC_BEDROCK_REGION_PREFIX"},
			apis: []*api{
				{url: "https://bedrock-runtime." + aws, requests: []string{"POST /model/**", "POST /model/*/*"}},
				{url: "https://bedrock." + aws, requests: []string{"GET /inference-profiles", "GET /inference-profiles/**"}},
			},
		},
		{
			name: "Google Vertex AI", id: "VERTEX", identities: googleIdentities,
			options: []string{"CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID", "VERTEX_REGION_"},
			apis:    []*api{{url: "https://" + google + "/v1", requests: []string{"POST /projects/*/locations/*/publishers/anthropic/models/*"}}},
		},
		{
			name: "Microsoft Foundry", id: "FOUNDRY", keys: []string{"ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"},
			identities: []string{"AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"}, options: []string{"ANTHROPIC_FOUNDRY_RESOURCE"},
			apis: []*api{{url: "https://" + cmp.Or(env.Get("ANTHROPIC_FOUNDRY_RESOURCE"), "RESOURCE") + ".services.ai.azure.com/anthropic", requests: anthropicRequests()}},
		},
		{name: "Amazon Bedrock's Mantle", id: "MANTLE", identities: awsIdentities(), options: []string{"AWS_REGION"}},
		{name: "Claude Platform on AWS", id: "ANTHROPIC_AWS", identities: awsIdentities(), options: []string{"AWS_REGION"}},
		{name: "Claude Platform on Google Cloud", id: "ANTHROPIC_GOOGLE_CLOUD", identities: googleIdentities},
	}
}

func chosenPlatform(env dirs.Environ) (cloudPlatform, bool) {
	for _, platform := range cloudPlatforms(env) {
		if isOn(env.Get(platform.switchName())) {
			return platform, true
		}
	}
	return cloudPlatform{}, false
}

// isOn reads a switch as Claude Code does.
func isOn(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(strings.TrimSpace(value)))
}

// bindPlatform keeps Claude Code on the platform. No login has any part in it.
func (c *claude) bindPlatform(p *Profile, platform cloudPlatform, env dirs.Environ) {
	c.pass(env, platform.isOption)
	if len(platform.apis) == 0 {
		platform.requireCredentials(p, "HOST")
		return
	}
	models := platform.apis[0]
	models.header = claudeHeaders(env)
	if address := env.Get(platform.urlName()); address != "" || p.request.Unconfined {
		models.url, platform.apis = cmp.Or(address, models.url), platform.apis[:1]
		c.auth.api, c.auth.urlName = models, platform.urlName()
	}
	names, keys := platform.keys, []*credential(nil)
	if isOn(env.Get(platform.skipName())) {
		names, keys = append(names, "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"), present(c.auth.helper)
	}
	for _, name := range names {
		keys = append(keys, present(p.variableKey(name, env.Get(name)))...)
	}
	if len(keys) == 0 && isOn(env.Get(platform.skipName())) {
		// A gateway may know the user by a custom header alone, which is added to
		// requests that carry a stand-in.
		keys = append(keys, p.variableKey("ANTHROPIC_AUTH_TOKEN", "none"))
	}
	if len(keys) == 0 {
		platform.requireCredentials(p, hostOf(models.url))
	}
	for _, a := range platform.apis {
		p.bind(a, keys...)
	}
}

func (c cloudPlatform) requireCredentials(p *Profile, host string) {
	advice := ""
	switch {
	case len(c.keys) > 0:
		advice = "set " + c.keys[0] + ", which stays outside, or "
	case len(c.apis) > 0:
		advice = "set " + c.skipName() + "=1 and an access token in ANTHROPIC_AUTH_TOKEN, which stays outside, or "
	}
	p.requirePassed(append(c.identities, c.switchName()), fmt.Sprintf(
		"%s chooses %s, whose credentials usher cannot keep outside; %sput them inside the jail with --env %s --allow-host %s",
		c.switchName(), c.name, advice, strings.Join(c.identities[:min(3, len(c.identities))], " --env "), host))
}
