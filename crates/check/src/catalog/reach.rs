//! The checks of which frameworks and platforms could use the agent.

use super::{CheckDefinition, CheckLevel};

checks! {
    REACH_ADK "reach.adk" Should "8.3.2" "5.6.3"
        "Google's ADK can call it, and shows its answer"
        "Serve JSON-RPC, write every address as a URL, and answer in text"
    REACH_MICROSOFT "reach.microsoft" Should "8.3.2" "5.6.3"
        "Microsoft Agent Framework can call it, and shows its answer"
        "Serve JSON-RPC, and answer in text"
    REACH_STRANDS "reach.strands" Should "8.3.2" "5.6.3"
        "Strands can call it, and shows its answer"
        "Serve JSON-RPC in 0.3 too, and answer in text"
    REACH_CREWAI "reach.crewai" Should "8.3.2" "5.6.3"
        "CrewAI can call it, and shows its answer"
        "Serve JSON-RPC in 0.3 too, and answer in text"
    REACH_AGENTCORE "reach.agentcore" Should "8.3.1" "5.6.1"
        "AWS AgentCore can host it, on port 9000"
        "Serve JSON-RPC at /, and answer GET /ping"
    REACH_FOUNDRY "reach.foundry" Should "8.2" "5.3"
        "Microsoft Foundry can read its card"
        "Serve the card with no sign-in"
    REACH_GEMINI "reach.gemini" Should "8.3.2" "5.6.3"
        "Gemini Enterprise can stream from it"
        "Serve JSON-RPC in 0.3 too, with streaming"
}
