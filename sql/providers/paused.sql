select provider from provider_pauses where paused
