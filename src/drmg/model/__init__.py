"""Games, policies, the environment protocol and errors."""
