package agent

import (
	"strings"

	"github.com/usher/usher/internal/sys/rawjson"
)

// A piBuiltin is what pi knows of a provider without being told.
type piBuiltin struct {
	variables []string // that hold its key
	urls      []string // none where the user's account decides, as on a cloud platform
}

// piBuiltins lists the providers of the tested version of pi.
func piBuiltins() map[string]piBuiltin {
	row := func(variables, urls string) piBuiltin {
		return piBuiltin{strings.Fields(variables), strings.Fields(urls)}
	}
	const (
		qwen     = "https://token-plan.maas.qwencloudapi.com/compatible-mode/v1"
		qwenCN   = "https://token-plan.maas.qianwenaiapi.com/compatible-mode/v1"
		opencode = "https://opencode.ai/inference"
	)
	return map[string]piBuiltin{
		"anthropic":    row("ANTHROPIC_AUTH_TOKEN ANTHROPIC_OAUTH_TOKEN ANTHROPIC_API_KEY", anthropicURL),
		"openai":       row("OPENAI_API_KEY", openaiURL),
		"openai-codex": row("", chatgptURL),
		"google":       row("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta"),

		"ant-ling":          row("ANT_LING_API_KEY", "https://api.ant-ling.com/v1"),
		"baseten":           row("BASETEN_API_KEY", "https://inference.baseten.co/v1"),
		"cerebras":          row("CEREBRAS_API_KEY", "https://api.cerebras.ai/v1"),
		"deepseek":          row("DEEPSEEK_API_KEY", "https://api.deepseek.com"),
		"fireworks":         row("FIREWORKS_API_KEY", "https://api.fireworks.ai/inference"),
		"groq":              row("GROQ_API_KEY", "https://api.groq.com/openai/v1"),
		"huggingface":       row("HF_TOKEN", "https://router.huggingface.co/v1"),
		"kimi-coding":       row("KIMI_API_KEY", "https://api.kimi.com/coding/v1"),
		"meta":              row("META_API_KEY", "https://api.meta.ai/v1"),
		"minimax":           row("MINIMAX_API_KEY", "https://api.minimax.io/anthropic"),
		"minimax-cn":        row("MINIMAX_CN_API_KEY", "https://api.minimaxi.com/anthropic"),
		"mistral":           row("MISTRAL_API_KEY", "https://api.mistral.ai"),
		"moonshotai":        row("MOONSHOT_API_KEY", "https://api.moonshot.ai/v1"),
		"moonshotai-cn":     row("MOONSHOT_API_KEY", "https://api.moonshot.cn/v1"),
		"nvidia":            row("NVIDIA_API_KEY", "https://integrate.api.nvidia.com/v1"),
		"opencode":          row("OPENCODE_API_KEY", opencode+"/anthropic "+opencode+"/google/v1beta "+opencode+"/openai/v1"),
		"opencode-go":       row("OPENCODE_API_KEY", opencode+"/go/anthropic "+opencode+"/go/google/v1beta "+opencode+"/go/openai/v1"),
		"openrouter":        row("OPENROUTER_API_KEY", "https://openrouter.ai/api"),
		"together":          row("TOGETHER_API_KEY", "https://api.together.ai/v1"),
		"vercel-ai-gateway": row("AI_GATEWAY_API_KEY", "https://ai-gateway.vercel.sh"),
		"xai":               row("XAI_API_KEY", "https://api.x.ai/v1"),
		"zai":               row("ZAI_API_KEY", "https://api.z.ai/api/coding/paas/v4"),
		"zai-coding-cn":     row("ZAI_CODING_CN_API_KEY", "https://open.bigmodel.cn/api/coding/paas/v4"),

		"qwen-token-plan":               row("QWEN_TOKEN_PLAN_TEAM_API_KEY QWEN_TOKEN_PLAN_API_KEY", qwen),
		"qwen-token-plan-cn":            row("QWEN_TOKEN_PLAN_TEAM_CN_API_KEY QWEN_TOKEN_PLAN_CN_API_KEY", qwenCN),
		"qwen-token-plan-individual":    row("QWEN_TOKEN_PLAN_INDIVIDUAL_API_KEY QWEN_TOKEN_PLAN_API_KEY", qwen),
		"qwen-token-plan-individual-cn": row("QWEN_TOKEN_PLAN_INDIVIDUAL_CN_API_KEY QWEN_TOKEN_PLAN_CN_API_KEY", qwenCN),
		"xiaomi":                        row("XIAOMI_API_KEY", "https://api.xiaomimimo.com/v1"),
		"xiaomi-token-plan-ams":         row("XIAOMI_TOKEN_PLAN_AMS_API_KEY", "https://token-plan-ams.xiaomimimo.com/v1"),
		"xiaomi-token-plan-cn":          row("XIAOMI_TOKEN_PLAN_CN_API_KEY", "https://token-plan-cn.xiaomimimo.com/v1"),
		"xiaomi-token-plan-sgp":         row("XIAOMI_TOKEN_PLAN_SGP_API_KEY", "https://token-plan-sgp.xiaomimimo.com/v1"),

		"amazon-bedrock":        row("AWS_BEARER_TOKEN_BEDROCK AWS_ACCESS_KEY_ID AWS_PROFILE", ""),
		"azure":                 row("AZURE_OPENAI_API_KEY", ""),
		"cloudflare-ai-gateway": row("CLOUDFLARE_API_KEY", ""),
		"cloudflare-workers-ai": row("CLOUDFLARE_API_KEY", ""),
		"github-copilot":        row("COPILOT_GITHUB_TOKEN", ""),
		"google-vertex":         row("GOOGLE_CLOUD_API_KEY GOOGLE_APPLICATION_CREDENTIALS", ""),
		"radius":                row("RADIUS_API_KEY", ""),
	}
}

// piRequests are the model requests of all the APIs that pi speaks, as one
// provider may serve several.
func piRequests() []string {
	return append(append(anthropicRequests(), openaiRequests()...),
		"POST /v1/chat/completions", "GET /models/user", "GET /v1/models/user", "POST /codex/responses", "GET /codex/responses",
		"POST /models/*:streamGenerateContent", "POST /models/*:generateContent")
}

// piIssuer returns the server that refreshes a provider's logins. Its URL is ""
// if usher knows none, and the login then lasts as long as its access token.
func piIssuer(id string, stored rawjson.Object) issuer {
	client := func(id string) map[string]string { return map[string]string{"client_id": id} }
	switch id {
	case "anthropic":
		return issuer{url: anthropicTokenURL, fields: client(anthropicClientID)}
	case "openai-codex":
		return issuer{url: chatgptTokenURL, form: true, fields: client(chatgptClientID)}
	case "openai":
		fields := map[string]string{"client_id": stored.Text("clientId"), "resource": openaiURL}
		return issuer{url: "https://auth.openai.com/api/accounts/oauth/token", form: true, fields: fields}
	case "xai":
		return issuer{url: "https://auth.x.ai/oauth2/token", form: true, fields: client("b1a00492-073a-47ea-816f-4c329264a828")}
	case "kimi-coding":
		return issuer{url: "https://auth.kimi.com/api/oauth/token", form: true, fields: client("17e5f671-d194-4dfb-9706-5516cb48c098")}
	default:
		return issuer{}
	}
}
