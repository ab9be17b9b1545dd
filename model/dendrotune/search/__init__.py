"""Search strategies. They ask and are told, and never see a back end."""
