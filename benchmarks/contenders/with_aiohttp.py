"""The loop as one writes it by hand: schemas typed out, one session, and no validation."""

import asyncio
import json

import aiohttp


class Contender:
    def __init__(self, url, model_name):
        self.url = f"{url}/chat/completions"
        self.model_name = model_name
        self.session = aiohttp.ClientSession(headers={"authorization": "Bearer none"})

    def define(self, tools):
        return tools, {function.__name__: function for function in tools.FUNCTIONS}

    async def run(self, agent, prompt):
        tools, functions = agent
        request = self._request(tools, prompt)
        while True:
            async with self.session.post(self.url, json=request, raise_for_status=True) as response:
                message = json.loads(await response.read())["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            results = await asyncio.gather(*(_call(functions, call) for call in message["tool_calls"]))
            request["messages"] += [message, *results]

    async def stream(self, agent, prompt):
        request = self._request(agent[0], prompt) | {"stream": True}
        pieces, rest = [], b""
        async with self.session.post(self.url, json=request, raise_for_status=True) as response:
            # Shorter, but about twice the CPU: `async for line in response.content`.
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {"):
                        choices = json.loads(line[6:].decode())["choices"]
                        if choices and (text := choices[0]["delta"].get("content")):
                            pieces.append(text)
        return pieces

    async def close(self):
        await self.session.close()

    def _request(self, tools, prompt):
        messages = [{"role": "system", "content": tools.INSTRUCTIONS}, {"role": "user", "content": prompt}]
        return {"model": self.model_name, "messages": messages, "tools": tools.SCHEMAS}


async def _call(functions, call):
    result = await functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    content = result if isinstance(result, str) else json.dumps(result)
    return {"role": "tool", "tool_call_id": call["id"], "content": content}
